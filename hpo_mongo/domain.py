"""The problem being solved (`Domain`), and what an objective can do while it runs (`Ctrl`)."""

from __future__ import annotations

import logging
import numbers
import warnings
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar

from hpo_mongo import pyll
from hpo_mongo.documents import (
    DEFAULT_CMD,
    JOB_STATE_DONE,
    STATUS_NEW,
    STATUS_OK,
    STATUS_STRINGS,
    Result,
    TrialDoc,
    Vals,
    check_trial,
    miscs_to_idxs_vals,
    new_misc,
    sourced_trial,
)
from hpo_mongo.exceptions import InvalidArgument, InvalidLoss, InvalidResultStatus
from hpo_mongo.space import Space

logger = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])


def fmin_pass_expr_memo_ctrl(fn: F) -> F:
    """Mark an objective that is called as `fn(expr=, memo=, ctrl=)` and evaluates the space itself."""
    fn.fmin_pass_expr_memo_ctrl = True  # type: ignore[attr-defined]
    return fn


def _as_loss(value: Any, what: str) -> float:
    try:
        return float(value.item() if getattr(value, "ndim", 0) else value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InvalidLoss(f"{what} must be one number, but it is {value!r:.200}.") from None


def _as_losses(values: Any, what: str) -> list[float]:
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
        raise InvalidLoss(f"The result's {what!r} must be a list of numbers, but it is {values!r:.200}.")
    return [_as_loss(value, f"Each of the result's {what!r}") for value in values]


def _as_constraints(values: Any) -> Any:
    """A lone number is one constraint. Anything else is kept, since a hyperopt script may use the key for itself."""
    if isinstance(values, numbers.Real) and not isinstance(values, bool):
        return [float(values)]
    try:
        _as_losses(values, "constraints")
    except (InvalidLoss, TypeError):
        warnings.warn("A result's 'constraints' is not a list of numbers, so it constrains nothing.", stacklevel=1)
    return values


def as_result(returned: Any) -> Result:
    """What an objective returned, as a checked result."""
    if type(returned) is float or not hasattr(returned, "keys"):
        return {"loss": _as_loss(returned, "Unless it is a dict, the objective's value"), "status": STATUS_OK}
    result = dict(returned)
    status = result.get("status")
    if not isinstance(status, str) or status not in STATUS_STRINGS:
        found = f"it is {status!r}" if "status" in result else f"it has only the keys {list(result)!r:.200}"
        raise InvalidResultStatus(f"A result needs a 'status' such as STATUS_OK or STATUS_FAIL, but {found}.")
    result["status"] = str(status)
    if status == STATUS_OK:
        if "losses" in result and "loss" not in result:
            result["losses"] = _as_losses(result["losses"], "losses")
        if "loss" not in result and not result.get("losses"):
            raise InvalidLoss(f"A result with status 'ok' needs a 'loss', but its keys are {list(result)!r:.200}.")
        result["loss"] = _as_loss(result["loss"], "The result's 'loss'") if "loss" in result else result["losses"][0]
        if result.get("constraints") is not None:
            result["constraints"] = _as_constraints(result["constraints"])
    return result


class Ctrl:
    """An objective's handle on its own trial."""

    info, warn, error, debug = logger.info, logger.warning, logger.error, logger.debug

    def __init__(self, trials: Any, current_trial: TrialDoc | None = None) -> None:
        self.trials = trials
        self.current_trial: Any = current_trial

    def checkpoint(self, r: Result | None = None) -> None:
        """Record a partial result."""
        if r is not None:
            self.current_trial["result"] = r

    @property
    def attachments(self) -> MutableMapping[str, Any]:
        attachments: MutableMapping[str, Any] = self.trials.trial_attachments(self.current_trial)
        return attachments

    def inject_results(
        self,
        specs: Sequence[Any],
        results: Sequence[Any],
        miscs: Sequence[Mapping[str, Any]],
        new_tids: Sequence[int] | None = None,
    ) -> list[int]:
        """Add finished trials that this one has evaluated on the side. They do not count toward `max_evals`."""
        tids = list(self.trials.new_trial_ids(len(specs)) if new_tids is None else new_tids)
        docs = []
        for tid, spec, result, misc in zip(tids, specs, results, miscs, strict=True):
            doc = sourced_trial(tid, spec, as_result(result), misc, self.current_trial)
            check_trial(doc, doc["exp_key"])
            docs.append(doc | {"state": JOB_STATE_DONE, "start_point": True})
        for doc in docs:
            self._insert(doc)
        return tids

    def _insert(self, doc: TrialDoc) -> None:
        self.trials.insert_trial_doc(doc)


class Domain:
    """An objective together with the space that it is searched over."""

    cmd = DEFAULT_CMD
    rec_eval_print_node_on_error = False
    pyll_ctrl = pyll.Literal(Ctrl)
    """A node that stands for the trial's `Ctrl`."""
    s_new_ids, s_rng = pyll.Literal("new_ids"), pyll.Literal("rng")
    pruner: Any = None
    """It travels with the objective, so that a trial can be pruned with no driver alive."""

    def __init__(
        self,
        fn: Any,
        expr: Any,
        workdir: str | None = None,
        pass_expr_memo_ctrl: bool | None = None,
        name: str | None = None,
        loss_target: float | None = None,
    ) -> None:
        if fn is not None and not callable(fn):
            raise InvalidArgument(f"The objective must be callable, but it is {fn!r:.200}.")
        self.fn, self.workdir, self.name, self.loss_target = fn, workdir, name, loss_target
        if pass_expr_memo_ctrl is None:
            marked = getattr(fn, "func", fn)  # the mark holds through functools.partial
            pass_expr_memo_ctrl = any(getattr(f, "fmin_pass_expr_memo_ctrl", False) for f in (fn, marked))
        self.pass_expr_memo_ctrl = pass_expr_memo_ctrl
        self.space = Space(expr)
        self.expr = self.space.expr
        self._ctrl_nodes = [node for node in pyll.dfs(self.expr) if getattr(node, "obj", None) is Ctrl]

    @property
    def params(self) -> dict[str, Any]:
        return {parameter.label: parameter.node for parameter in self.space.parameters}

    @property
    def s_idxs_vals(self) -> pyll.Apply:
        """The graph by which users' own algorithms draw from the priors, with `s_new_ids` and `s_rng` in the memo."""
        return pyll.Apply("idxs_vals", [self.s_new_ids, self.s_rng], function=self._draw)

    def _draw(self, tids: Sequence[int], rng: Any) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
        space = self.space
        rows = zip(tids, space.sample(rng, len(tids)), strict=True)
        return miscs_to_idxs_vals([new_misc(tid, space.labels, space.decode(x)) for tid, x in rows], space.labels)

    def memo_from_config(self, config: Vals) -> dict[Any, Any]:
        return self.space.memo(config)

    def evaluate(self, config: Vals, ctrl: Ctrl, attach_attachments: bool = True) -> Result:
        """Run the objective on raw values."""
        if self.pass_expr_memo_ctrl:
            returned = self.fn(expr=self.expr, memo=self._memo(config, ctrl), ctrl=ctrl)
        else:
            returned = self.fn(self._point(config, ctrl))
        return self.evaluate_async2(returned, ctrl, attach_attachments)

    def _memo(self, config: Vals, ctrl: Ctrl) -> dict[Any, Any]:
        return self.memo_from_config(config) | dict.fromkeys(self._ctrl_nodes, ctrl)

    def _point(self, config: Vals, ctrl: Ctrl) -> Any:
        return pyll.rec_eval(self.expr, memo=self._memo(config, ctrl)) if self._ctrl_nodes else self.space.point(config)

    def evaluate_async(self, config: Vals, ctrl: Ctrl, attach_attachments: bool = True) -> tuple[Any, Any]:
        """The objective and its argument, for a caller that makes the call elsewhere."""
        if self.pass_expr_memo_ctrl:
            raise InvalidArgument("An objective that takes expr, memo and ctrl can only be run by Domain.evaluate.")
        return self.fn, self._point(config, ctrl)

    def evaluate_async2(self, rval: Any, ctrl: Ctrl, attach_attachments: bool = True) -> Result:
        """What the objective returned, as a checked result whose attachments have been stored."""
        result = as_result(rval)
        if attach_attachments and isinstance(result.get("attachments"), Mapping):
            for name, value in result.pop("attachments").items():
                ctrl.attachments[name] = value
        return result

    def short_str(self) -> str:
        return f"Domain{{{self.fn}}}"

    def new_result(self) -> Result:
        return {"status": STATUS_NEW}

    def loss(self, result: Result, config: Any = None) -> Any:
        return result.get("loss")

    def loss_variance(self, result: Result, config: Any = None) -> Any:
        return result.get("loss_variance", 0.0)

    def true_loss(self, result: Result, config: Any = None) -> Any:
        return result.get("true_loss", self.loss(result, config))

    def status(self, result: Result, config: Any = None) -> Any:
        return result["status"]
