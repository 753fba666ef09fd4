import pytest

from hpo_mongo import Domain, fmin, hp, rand


def leave_queued(trials, fn, n):
    """Leave `n` trials of `fn` waiting, as a driver that was interrupted does."""

    def interrupt(initial, total):
        raise KeyboardInterrupt

    space = hp.uniform("x", 0, 1)
    trials.insert_trial_docs(rand.suggest(trials.new_trial_ids(n), Domain(fn, space), trials, 0))
    with pytest.raises(KeyboardInterrupt):
        fmin(fn, space, rand.suggest, n, trials=trials, show_progressbar=interrupt)
    return trials
