"""Losses rewritten, a trial thrown out, and documents deleted, before the search goes on."""

from hyperopt import JOB_STATE_ERROR, STATUS_FAIL, Trials, fmin, hp, tpe

space, trials = hp.uniform("x", 1, 2), Trials()
fmin(abs, space, tpe.suggest, 8, trials=trials, verbose=False)

trials.trials[2]["result"]["loss"] = -2
trials.trials[5]["result"].update(loss=-1, note="checked")
print(trials.best_trial["tid"])
trials.trials[2]["result"]["status"] = STATUS_FAIL
print(trials.best_trial["tid"])
trials.trials[0]["state"] = JOB_STATE_ERROR
trials.refresh()
print(trials.tids)
trials.trials.sort(key=lambda trial: -trial["tid"])
trials.trials.pop()
print(trials.tids, len(trials))
del trials._dynamic_trials[-2:]
trials.refresh()
print(trials.tids)
best = fmin(abs, space, tpe.suggest, 7, trials=trials, verbose=False)
print(trials.tids, best["x"] == trials.trials[4]["misc"]["vals"]["x"][0])
