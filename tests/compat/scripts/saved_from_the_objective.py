"""An objective that reads and saves the trials while it runs, logs to CSV, and is interrupted."""

import contextlib
import csv
import io
import pickle

from hyperopt import Trials, fmin, hp, tpe

log, trials, saves = io.StringIO(), Trials(), []


def objective(params):
    done = [loss for loss in trials.losses() if loss is not None]
    saves.append(pickle.dumps(trials))
    csv.writer(log).writerow([len(trials.trials), trials.trials[-1]["tid"], trials.trials[-1]["state"], len(done)])
    if len(done) == 3:
        raise KeyboardInterrupt
    return params["x"]


with contextlib.suppress(KeyboardInterrupt):
    fmin(objective, {"x": hp.uniform("x", 0, 1)}, tpe.suggest, 9, trials=trials, verbose=False)
print(log.getvalue().split())
print(trials.statuses(), pickle.loads(saves[-1]).statuses())
print(trials.best_trial["result"]["loss"] == min(trials.losses()[:3]))
