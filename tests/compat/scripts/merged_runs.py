"""Two runs merged by renumbering, and an old result added by hand."""

from hyperopt import JOB_STATE_DONE, STATUS_OK, Trials, fmin, hp, tpe, trials_from_docs

space = {"x": hp.uniform("x", 0, 1)}
first, second = Trials(), Trials()
for trials in (first, second):
    fmin(lambda p: p["x"], space, tpe.suggest, 11, trials=trials, verbose=False)
print(len(trials_from_docs(list(first) + list(second))))

offset = max(first.tids) + 1
for trial in second:
    trial["tid"] = trial["misc"]["tid"] = trial["tid"] + offset
    trial["misc"]["idxs"] = {name: [trial["tid"]] for name in trial["misc"]["idxs"]}
    first.insert_trial_docs([trial])
    first.refresh()

misc = {"tid": 100, "cmd": ("domain_attachment", "FMinIter_Domain"), "idxs": {"x": [100]}, "vals": {"x": [0.5]}}
[doc] = first.new_trial_docs([100], [None], [{"loss": -1, "status": STATUS_OK}], [misc])
doc["state"] = JOB_STATE_DONE
first.insert_trial_doc(doc)
first.refresh()
print(first.tids)
print(fmin(lambda p: p["x"], space, tpe.suggest, 26, trials=first, verbose=False), len(first))
