"""Draw the regret curves that quality.py recorded.

    python quality.py hpo_mongo:auto --record
    python regret.py [--workers 16] [--output ../../docs/images/regret.png]

Regret is the best loss so far, less the least that the problem allows; each curve is an interquartile mean over seeds.
"""

from __future__ import annotations

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from problems import PROBLEMS, Problem
from quality import REFERENCE

TUNERS = {
    "hpo_mongo-auto": ("hpo_mongo auto", {"color": "black", "linewidth": 2.2}),
    "hpo_mongo-tpe": ("hpo_mongo TPE", {"color": "black", "linestyle": "--"}),
    "optuna-tpe": ("Optuna TPE", {"color": "#0072b2"}),
    "optuna-gp": ("Optuna GP", {"color": "#56b4e9"}),
    "smac-rf": ("SMAC3", {"color": "#009e73"}),
    "hyperopt-tpe": ("hyperopt TPE", {"color": "#d55e00"}),
    "rustuna-rand": ("random", {"color": "grey", "linestyle": ":"}),
}
FIRST_TRIAL = 5  # earlier losses would take up most of each panel


def least_loss(problem: Problem) -> float:
    """A table is searched in full. The other problems are built to have their minimum at zero."""
    if problem.family != "tables":
        return 0.0
    levels = {p.name: p.choices or range(int(p.low), int(p.high) + 1) for p in problem.params}
    return min(problem.loss(dict(zip(levels, row, strict=True))) for row in itertools.product(*levels.values()))


def draw(curves: dict[str, dict]) -> Figure:
    figure = Figure(figsize=(14, 7.5), layout="constrained")
    panels = figure.subplots(3, 5).ravel()
    for axes, (name, make) in zip(panels, PROBLEMS.items(), strict=False):
        floor = least_loss(make())
        for tuner, results in curves.items():
            regret = np.array(results[name]["curve"][FIRST_TRIAL - 1 :]) - floor
            label, style = TUNERS[tuner]
            axes.semilogy(FIRST_TRIAL + np.arange(len(regret)), regret, label=label, **style)
        axes.set_title(name, fontsize=10)
        axes.tick_params(which="both", labelsize=8)
    for axes in panels[len(PROBLEMS) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel("trials")
    figure.supylabel("regret (lower is better)")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--reference", type=Path, default=REFERENCE, help="where the curves were recorded")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "docs/images/regret.png")
    args = parser.parse_args()
    files = {tuner: args.reference / f"{tuner}.w{args.workers}.json" for tuner in TUNERS}
    curves = {tuner: json.loads(file.read_text()) for tuner, file in files.items() if file.exists()}
    if not curves:
        parser.error(f"{args.reference} has no curves for {args.workers} workers")
    draw(curves).savefig(args.output, dpi=90)


if __name__ == "__main__":
    main()
