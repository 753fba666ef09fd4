"""Small searches and ready-made histories, for tests of the optimizers."""

import numpy as np

from hpo_mongo import JOB_STATE_DONE, Trials, auto, fmin, hp
from hpo_mongo.documents import new_misc, new_trial
from hpo_mongo.history import History
from hpo_mongo.space import Space


def cube(dim):
    return [hp.uniform(f"x{i}", 0, 1) for i in range(dim)]


def bowl(x):
    return float(np.sum((np.array(x) - 0.3) ** 2))


def search(fn, space, n, algo=auto.suggest, seed=0, **options):
    trials = Trials()
    fmin(fn, space, algo, n, trials=trials, rstate=np.random.default_rng(seed), verbose=False, **options)
    return trials


def history_of(space, x, results, **fields):
    """A finished trial for each row. A result is a loss or a dict; a field is a value or a function of the row."""
    docs = []
    for tid, (row, result) in enumerate(zip(x, results, strict=True)):
        result = {"status": "ok", **(result if isinstance(result, dict) else {"loss": result})}
        doc = new_trial(tid, new_misc(tid, space.labels, space.decode(row)), result=result)
        doc["misc"]["space"] = space.fingerprint
        docs.append(doc | {"state": JOB_STATE_DONE} | {k: v(row) if callable(v) else v for k, v in fields.items()})
    history = History(space)
    history.sync(docs)
    return history


def random_history(n, dim=2, result=bowl, **fields):
    space = Space(cube(dim))
    x = space.sample(np.random.default_rng(0), n)
    return history_of(space, x, map(result, x), **fields)


def proposals(optimizer, history, n=1, seed=1):
    return np.array([proposal.x for proposal in optimizer.propose(history, n, np.random.default_rng(seed))])
