"""Values against tids, a table of the results, and hyperopt's own plots."""

import contextlib
import json

import pandas as pd
from hyperopt import Trials, anneal, fmin, hp
from hyperopt.plotting import main_plot_history
from matplotlib import pyplot as plt

trials = Trials()
space = {"x": hp.uniform("x", -5, 5), "n": hp.choice("n", range(1, 5))}
fmin(lambda p: p["x"] ** 2 + p["n"], space, anneal.suggest, 12, trials=trials, verbose=False)

_, ax = plt.subplots()
xs = [t["tid"] for t in trials.trials]
ys = [t["misc"]["vals"]["x"] for t in trials.trials]
print(ax.scatter(xs, ys, c=trials.losses()).get_offsets().shape, xs)
frame = pd.DataFrame(
    {"loss": [r["loss"] for r in trials.results], "iteration": trials.idxs_vals[0]["x"], **trials.vals}
)
print(frame.dtypes.astype(str).sort_index().to_dict(), (frame.loss - frame.x**2 - frame.n).round(6).unique())
print(all((t["refresh_time"] - t["book_time"]).total_seconds() >= 0 for t in trials))
print(sorted(json.loads(json.dumps(trials.best_trial, default=str))["misc"]["vals"]))
with contextlib.redirect_stdout(None):  # hyperopt prints the best loss
    main_plot_history(trials, do_show=False)
print(ax.get_title(), ax.get_xlabel(), ax.get_ylabel())
