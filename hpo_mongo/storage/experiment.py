"""An experiment's own record, and the spaces that its trials were drawn from."""

from __future__ import annotations

import hashlib
import logging
import secrets
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import cloudpickle

from hpo_mongo.documents import TrialDoc, Vals, origin_of, set_vals
from hpo_mongo.exceptions import BadSignature
from hpo_mongo.storage.store import FORMAT_VERSION, Doc, Store, Transition, check_format, experiment_selection
from hpo_mongo.storage.unpickling import loads

if TYPE_CHECKING:
    from hpo_mongo.space import Description, Space

logger = logging.getLogger(__name__)

_MAX_GRAPH_BYTES = 16_000_000
_DESCRIPTIONS_KEPT = 32

recently_described: OrderedDict[str, Description] = OrderedDict()
"""By fingerprint, from any experiment. Documents that a user moves by hand bring only the fingerprint with them."""


class Experiment:
    def __init__(self, store: Store, exp_key: str | None) -> None:
        self.store, self.exp_key = store, exp_key
        self.record: Doc = {}
        self.space: Space | None = None
        """The space of this process's latest search, if it has run one."""
        self._descriptions: dict[str, Description] = {}
        self._kept: Space | None = None

    def read(self) -> Doc:
        found = self.store.experiments.read(experiment_selection(self.exp_key))
        self.record = dict(found[0]) if found else {}
        check_format(self.record, f"The experiment {self.exp_key!r}")
        return self.record

    def update(self, **fields: Any) -> None:
        """Set fields of the record, which is made if there is none."""
        selection = experiment_selection(self.exp_key)
        if not self.record and not self.read():
            start = {"exp_key": self.exp_key, "format": FORMAT_VERSION, "epoch": secrets.token_hex(8)}
            self.store.experiments.insert([{**selection, **start}])
        change = Transition(selection, {**fields, "exp_key": self.exp_key}, stamp=("updated",), upsert=True)
        self.record = dict(self.store.experiments.apply(change) or {})

    def use(self, space: Space) -> None:
        """Make `space` the one in whose terms trials are shown and judged."""
        if self.space is None or self.fingerprint != space.fingerprint or self.record.get("space") != space.fingerprint:
            self.save_description(space.description)
            self.update(space=space.fingerprint, graph=None)
        self.space = space
        self._descriptions[space.fingerprint] = space.description
        if self.store.shared:
            self.keep_graph()

    def save_description(self, description: Description) -> None:
        self.store.blobs.save(self.exp_key, f"space-{description.fingerprint}", description.to_json().encode())

    def share_description(self) -> None:
        """Called when documents are handed out, which may then be put into another experiment."""
        if (description := self.description) is not None:
            recently_described.pop(description.fingerprint, None)
            recently_described[description.fingerprint] = description
            if len(recently_described) > _DESCRIPTIONS_KEPT:
                recently_described.popitem(last=False)

    def keep_graph(self) -> None:
        """Store the space itself, so that another process can decode the best trial into real objects."""
        if self.space is None or self.space is self._kept:
            return
        self._kept = self.space
        try:
            data = cloudpickle.dumps(self.space.expr)
        except Exception as error:
            logger.debug("The space cannot be pickled, so other processes will see its objects as text: %r", error)
            return
        if len(data) <= _MAX_GRAPH_BYTES:
            name = f"graph-{hashlib.sha256(data).hexdigest()}"
            self.store.blobs.save(self.exp_key, name, data)
            self.update(graph=name)

    @property
    def fingerprint(self) -> str | None:
        return self.record.get("space") if self.space is None else self.space.fingerprint

    @property
    def description(self) -> Description | None:
        return self.describe(self.fingerprint)

    def describe(self, fingerprint: str | None) -> Description | None:
        if fingerprint is None:
            return None
        if fingerprint not in self._descriptions:
            from hpo_mongo.space import Description

            data = self.store.blobs.load(self.exp_key, f"space-{fingerprint}")
            if data is None:
                return None
            self._descriptions[fingerprint] = Description.from_json(data.decode())
        return self._descriptions[fingerprint]

    def point(self, vals: Vals) -> Any:
        """The objective's argument for raw values."""
        space = self.space or self._stored_space()
        if space is not None:
            return space.point(vals)
        return vals if self.description is None else self.description.point(vals)

    def _stored_space(self) -> Space | None:
        from hpo_mongo.space import Space

        if not self.record.get("graph"):
            return None
        try:
            return Space(loads(self.store.blobs.load(self.exp_key, self.record["graph"], runnable=True) or b""))
        except BadSignature:
            raise
        except Exception as error:
            logger.warning("The stored space cannot be loaded here, so its objects are shown as text: %r", error)
            return None

    def translate(self, doc: TrialDoc) -> tuple[Vals, bool]:
        """A trial's values in the current space, and whether they are a whole point of it."""
        origin, current = origin_of(doc), self.description
        if current is None or origin["space"] == current.fingerprint:
            return origin["vals"], True
        return current.translate(origin["vals"], self.describe(origin["space"]))

    def fits(self, doc: TrialDoc) -> bool:
        return doc["misc"].get("space") == self.fingerprint or self.translate(doc)[1]

    def align(self, doc: TrialDoc) -> None:
        """Restate a trial of an earlier space in the current one, so that its indices mean what a reader expects.

        `misc.origin` keeps the values as they were drawn. In MongoDB only this process's copy changes.
        """
        misc, current = doc["misc"], self.description
        if current is None or misc.get("space") in (None, current.fingerprint) or not self.describe(misc["space"]):
            return
        origin = origin_of(doc)
        vals, fits = self.translate(doc)
        labels = dict.fromkeys([*misc["vals"], *vals])
        if fits and origin["space"] != current.fingerprint:
            set_vals(doc, labels, vals)
            misc.update(space=current.fingerprint, origin=origin)
        elif "origin" in misc:
            set_vals(doc, labels, origin["vals"])
            misc["space"] = misc.pop("origin")["space"]
