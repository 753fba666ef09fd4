"""Expiring leases, on the store's clock alone.

Every driver and worker ticks the clock document, and whoever finds the last sweep old enough does
the next. A gap between sweeps may have been an outage, in which healthy workers could not renew, so
a lease that the gap could have broken gets its full length again.
"""

from __future__ import annotations

import logging
from datetime import datetime, timedelta

from hpo_mongo.documents import JOB_STATE_RUNNING
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.store import Doc, Store, Transition

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 0.5
_CLOCK = {"_id": "clock"}
_SHORTEST_GAP = 1.25
_GAPS_KEPT = 20
_FIELDS = ("tid", "token", "heartbeat", "lease", "owner", "book_time", "lost", "attempts")


def expire_leases(store: Store) -> bool:
    """Sweep if it is due. False if another process has just done so."""
    clock = dict(store.clock.apply(Transition(_CLOCK, stamp=("now",), upsert=True)) or {})
    if "now" not in clock:
        return False
    now, swept, gaps = clock["now"], clock.get("swept"), clock.get("gaps", [])
    since = SWEEP_SECONDS if swept is None else abs((now - swept).total_seconds())
    if since < 0.8 * SWEEP_SECONDS:
        return False
    if since > _SHORTEST_GAP:
        # An earlier gap still matters only if it was longer.
        gaps = [*(gap for gap in gaps if gap["seconds"] > since), {"seconds": since, "ended": now}][-_GAPS_KEPT:]
    turn = Transition({**_CLOCK, "sweeps": clock.get("sweeps")}, {"swept": now, "gaps": gaps}, inc={"sweeps": 1})
    if store.clock.apply(turn, ()) is None:
        return False
    _sweep(store, now, gaps)
    return True


def _sweep(store: Store, now: datetime, gaps: list[Doc]) -> None:
    for doc in store.trials.read({"state": JOB_STATE_RUNNING}, _FIELDS):
        if (lease := doc.get("lease")) is None:
            continue
        # Leases are renewed four times over, so they outlast a gap of half their length.
        renewed = max([doc["heartbeat"], *(gap["ended"] for gap in gaps if gap["seconds"] > lease / 2)])
        if (now - renewed).total_seconds() <= lease:
            continue
        attempt = lifecycle.attempt_record(doc, lifecycle.LOST, f"no heartbeat for {lease:g} s", doc["heartbeat"])
        if store.trials.apply(lifecycle.lose(doc, doc["token"], attempt, now - timedelta(seconds=lease)), ()):
            logger.warning("Trial %s lost its worker %s: %s.", doc["tid"], attempt["owner"], attempt["detail"])
