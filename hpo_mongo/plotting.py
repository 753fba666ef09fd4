"""hyperopt's matplotlib plots. Each draws on the current figure."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hpo_mongo.documents import STATUS_FAIL, STATUS_NEW, STATUS_OK, STATUS_PRUNED, STATUS_RUNNING, TrialDoc, vals_of
from hpo_mongo.exceptions import needing_extra
from hpo_mongo.storage import signing

with needing_extra("plots"):
    import matplotlib.pyplot as plt

default_status_colors = {STATUS_NEW: "k", STATUS_RUNNING: "g", STATUS_OK: "b", STATUS_FAIL: "r", STATUS_PRUNED: "y"}

_MOST_IN_LEGEND = 9


def _loss(doc: TrialDoc) -> float:
    loss = doc["result"].get("loss")
    return math.nan if loss is None else float(loss)


def _scored(trials: Any) -> list[TrialDoc]:
    return [doc for doc in trials.trials if math.isfinite(_loss(doc))]


def _finish(do_show: Any, title: str | None = None, **labels: str) -> None:
    if title is not None:
        plt.gca().set(title=title, **labels)
    if do_show:
        plt.show()


def main_plot_history(
    trials: Any, do_show: bool = True, status_colors: Mapping[str, Any] | None = None, title: str = "Loss History"
) -> None:
    """Each loss in the order of the trials, coloured by status, with a line at the best."""
    docs, colors = _scored(trials), {**default_status_colors, **(status_colors or {})}
    statuses = [doc["result"].get("status") for doc in docs]
    plt.scatter(range(len(docs)), list(map(_loss, docs)), c=[colors.get(status, "k") for status in statuses])
    if STATUS_OK in statuses:
        plt.axhline(trials.average_best_error(), c="g")
    _finish(do_show, title, xlabel="time", ylabel="loss")


def main_plot_histogram(trials: Any, do_show: bool = True, title: str = "Loss Histogram") -> None:
    plt.hist(list(map(_loss, _scored(trials))))
    _finish(do_show, title, xlabel="loss", ylabel="frequency")


def _shares(docs: list[TrialDoc]) -> Callable[[TrialDoc], float]:
    """Where a trial's loss lies between the lowest of these, at 0, and the highest, at 1."""
    low, high = min(map(_loss, docs), default=0.0), max(map(_loss, docs), default=0.0)
    return lambda doc: (_loss(doc) - low) / (high - low or 1.0) if math.isfinite(_loss(doc)) else 1.0


def main_plot_vars(
    trials: Any,
    do_show: bool = True,
    fontsize: float = 10,
    colorize_best: int | None = None,
    columns: int = 5,
    arrange_by_loss: bool = False,
) -> None:
    """A panel of raw values for each label, darker for lower losses. The `colorize_best` best trials are green."""
    scored = sorted(_scored(trials), key=_loss)
    share, best = _shares(scored), set(map(id, scored[: colorize_best or 0]))
    points = [(doc, vals_of(doc)) for doc in trials.trials]
    labels = sorted(trials.vals)
    columns = min(columns, len(labels))
    for number, label in enumerate(labels, 1):
        docs = [doc for doc, vals in points if label in vals]
        values = [vals[label] for _, vals in points if label in vals]
        axes = plt.subplot(math.ceil(len(labels) / columns), columns, number)
        colors = [(0.0, 0.8, 0.0) if id(doc) in best else (0.9 * share(doc),) * 3 for doc in docs]
        axes.scatter([_loss(doc) if arrange_by_loss else doc["tid"] for doc in docs], values, color=colors or None)
        axes.set_title(label, fontsize=fontsize)
        axes.tick_params(labelbottom=False)
        if "log" in label and min(values, default=0) > 0:
            axes.set_yscale("log")
    _finish(do_show)


def main_plot_1D_attachment(
    trials: Any,
    attachment_name: str,
    do_show: bool = True,
    colorize_by_loss: bool = True,
    max_darkness: float = 0.5,
    num_trails: int | None = None,
    preprocessing_fn: Callable[[Any], Any] = lambda values: values,
    line_width: float = 0.1,
) -> None:
    """A line for each trial's attachment: a sequence of numbers, or one pickled into bytes.

    `num_trails`, in hyperopt's spelling, draws only that many trials, spread evenly from the best to the worst.
    """
    docs = _scored(trials)
    share = _shares(docs)
    if num_trails is not None and num_trails < len(docs):
        ranked = sorted(docs, key=_loss)
        docs = [ranked[step * len(docs) // num_trails] for step in range(num_trails)]
    lines = []
    for doc in docs:
        value = trials.trial_attachments(doc).get(attachment_name)
        if isinstance(value, bytes):
            if trials.asynchronous:  # in a database
                signing.verify(value, None, f"The attachment {attachment_name!r}, which holds plain bytes,")
            value = pickle.loads(value)
        values = np.squeeze(np.asarray(value))
        if values.ndim == 1:
            # The best line keeps a little ink.
            color = (0.0, 0.0, 0.0, max_darkness * max(share(doc), 0.1)) if colorize_by_loss else None
            label = f"loss: {_loss(doc):.5}"
            lines += plt.plot(preprocessing_fn(values), color=color, linewidth=line_width, label=label)
    if 0 < len(lines) <= _MOST_IN_LEGEND:
        plt.legend()
    _finish(do_show, attachment_name)
