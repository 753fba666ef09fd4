"""Asking for points and telling their results later, through `Domain`, as tuning frameworks do."""

import hyperopt as hpo
import numpy as np

space = {"x": hpo.hp.uniform("x", 0, 1), "act": hpo.hp.choice("act", ["relu", "tanh"])}
domain, trials, rng = hpo.Domain(lambda point: point, space), hpo.Trials(), np.random.RandomState(0)
print([option.obj for option in space["act"].pos_args[1:]], sorted(domain.params))


def ask():
    ids = trials.new_trial_ids(1)
    trials.refresh()
    [doc] = hpo.tpe.suggest(ids, domain, trials, rng.randint(2**31 - 1), n_startup_jobs=4)
    trials.insert_trial_docs([doc])
    trials.refresh()
    memo = domain.memo_from_config(hpo.base.spec_from_misc(doc["misc"]))
    hpo.utils.use_obj_for_literal_in_memo(domain.expr, hpo.base.Ctrl(trials, current_trial=doc), hpo.base.Ctrl, memo)
    return ids[0], hpo.pyll.rec_eval(domain.expr, memo=memo, print_node_on_error=domain.rec_eval_print_node_on_error)


def tell(tid, point):
    [doc] = [doc for doc in trials.trials if doc["tid"] == tid]
    doc["refresh_time"] = hpo.utils.coarse_utcnow()
    if tid == 3:
        doc["state"], doc["misc"]["error"] = hpo.base.JOB_STATE_ERROR, ("RuntimeError", "lost")
    else:
        doc["state"], doc["result"] = hpo.base.JOB_STATE_DONE, {"loss": point["x"], "status": "ok"}
    trials.refresh()


for _ in range(4):
    for asked in reversed([ask(), ask(), ask()]):
        tell(*asked)
print(trials.tids, trials.losses() == trials.vals["x"], trials.argmin["x"] == min(trials.losses()))
