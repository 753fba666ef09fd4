"""What identifies the options of a choice, and which option of an edited choice an old one has become."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hpo_mongo.space.identity import VAGUE


class OptionKey(NamedTuple):
    """Digests of an option. Parameters inside it count by their labels alone, so their bounds are free to change."""

    whole: str
    constants: str  # Of its constant parts and their places. Starts with "-" if it has only containers and calls.
    slots: dict[str, str]  # For each place that holds a parameter, of what stands there.


class Match(NamedTuple):
    position: int | None  # Among the new options. None if it was dropped.
    exact: bool = False
    certain: bool = True


def match_options(old: Sequence[OptionKey], new: Sequence[OptionKey]) -> list[Match]:
    """For each old option: the same one, or else the only one that differs just by parameters added or removed."""
    before, after = [key.whole for key in old], [key.whole for key in new]
    appended = before == after[: len(before)] and not any(whole.endswith(VAGUE) for whole in before)
    if appended or before == after:
        return [Match(i, exact=True) for i in range(len(old))]
    n_before, n_after = Counter(before), Counter(after)
    first = {whole: i for i, whole in reversed(list(enumerate(after)))}
    fresh = defaultdict(list)
    for i, key in enumerate(new):
        if key.whole not in n_before:
            fresh[key.constants].append(i)
    similar = [[] if key.whole in first else [i for i in fresh[key.constants] if _alike(key, new[i])] for key in old]
    claims = Counter(i for candidates in similar for i in candidates)
    matches = []
    for whole, candidates in zip(before, similar, strict=True):
        if whole in first:
            unique = n_before[whole] == n_after[whole] == 1
            matches.append(Match(first[whole], exact=True, certain=unique or not whole.endswith(VAGUE)))
        elif candidates:
            matches.append(Match(candidates[0], certain=len(candidates) == claims[candidates[0]] == 1))
        else:
            matches.append(Match(None))
    return matches


def _alike(old: OptionKey, new: OptionKey) -> bool:
    nested = old.slots.keys() <= new.slots.keys() or new.slots.keys() <= old.slots.keys()
    return nested and (not old.constants.startswith("-") or not old.slots.items().isdisjoint(new.slots.items()))
