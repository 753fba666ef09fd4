"""Time the `hpo` command, the dashboard and the plots on a long history, and check that export takes flat memory.

    python scripts/benchmarks/tools.py [--trials 100000] [--experiments 1] [--folder DIR]

It starts a scratch mongod. Commands are timed as whole processes, interpreter start included. Each dashboard
address is timed on its first request, with nothing cached. `--folder` keeps the database for another run.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from datetime import datetime, timedelta

import numpy as np

from hpo_mongo import MongoTrials, hp, plots
from hpo_mongo.documents import new_misc, new_trial
from hpo_mongo.space import Space
from hpo_mongo.storage.server import LocalMongod

HPO = os.path.join(sysconfig.get_path("scripts"), "hpo")
SPACE = {
    **{f"x{i}": hp.uniform(f"x{i}", -1, 1) for i in range(6)},
    "lr": hp.float("lr", 1e-5, 1, log=True),
    "depth": hp.int("depth", 1, 12),
    "model": hp.choice("model", [{"type": "tree"}, {"type": "net", "width": hp.int("width", 8, 512, log=True)}]),
}
COMMANDS = ("status", "best KEY", "trials KEY --sort=loss", "show 7 KEY", "export KEY -o out.csv")
COMMANDS += ("export KEY -o out.jsonl", "dump KEY out.zip", "report KEY -o out.html")
PAGES = ("", "experiment?", "trials?", "trials?sort=loss&", "trials?sort=-params.lr&page=900&", "trials?page=1000&")
PAGES += ("trials?sort=params.model&", "trials?state=error&", "trial?tid=7&", "workers")
FIGURES = ("history timeline curves pareto", "importance contour against_loss parallel over_time")
# A small parent, because a child's peak memory starts from what its parent had when it forked.
MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def finished_trial(space, key, tid, vals, rng):
    loss = 3 * vals["x0"] ** 2 + vals["x1"] ** 2 + 0.1 * (np.log10(vals["lr"]) + 3) ** 2 + 0.05 * rng.random()
    result = {"status": "ok", "loss": float(loss), "accuracy": float(1 / (1 + loss))}
    doc = new_trial(tid, new_misc(tid, space.labels, vals) | {"space": space.fingerprint}, key, result)
    start = datetime(2030, 1, 1) + timedelta(seconds=tid // 16 * 10)
    doc |= {"state": 2, "owner": [f"node{tid % 16}:100"], "duration": 9.0, "output": "epoch done\n" * 20}
    doc |= {"book_time": start, "refresh_time": start + timedelta(seconds=9), "objective": "0" * 64}
    if tid % 100 == 99:
        doc |= {"state": 3, "result": {"status": "new"}, "error": ["ValueError", "diverged"], "traceback": "..." * 200}
    return doc


def fill(url, n_trials, n_experiments):
    space, rng = Space(SPACE), np.random.default_rng(0)
    trials = MongoTrials(url, exp_key="run0", refresh=False)
    for number in range(0 if len(trials.handle) else n_experiments):
        trials = trials.view(f"run{number}")
        points = map(space.decode, space.sample(rng, n_trials // n_experiments))
        tids = trials.new_trial_ids(n_trials // n_experiments)
        docs = [finished_trial(space, trials.exp_key, tid, vals, rng) for tid, vals in zip(tids, points, strict=True)]
        trials.insert_trial_docs(docs)
        trials._ledger.experiment.use(space)
        trials._ledger.experiment.update(max_evals=len(docs))


def time_commands(url, folder, repeats):
    print(f"{'command':44} {'seconds':>8} {'peak MB':>8}")
    for command in COMMANDS:
        words = [HPO, *command.replace("KEY", "--exp-key=run0").split(), f"--mongo={url}"]
        measure = [sys.executable, "-c", MEASURE, *words]
        runs = [
            subprocess.check_output(measure, cwd=folder).split() for _ in range(1 if "out." in command else repeats)
        ]
        seconds, megabytes = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"hpo {command.replace(' KEY', ''):40} {seconds:8.2f} {megabytes:8.0f}")


def time_pages(url):
    figures = ["figures?" + "".join(f"name={name}&" for name in group.split()) for group in FIGURES]
    with subprocess.Popen(
        [HPO, "dashboard", f"--mongo={url}", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for page in (*PAGES, *figures):
                started = time.perf_counter()
                size = len(opener.open(address + page + ("key=run0" if "?" in page else "")).read())
                print(f"/{page.rstrip('?&')[:42]:43} {time.perf_counter() - started:8.2f} {size / 1000:8.0f} kB")
        finally:
            server.terminate()


def time_plots(url):
    """Each call reads what it needs from the server. The first to need scikit-learn also imports it."""
    trials = MongoTrials(url, exp_key="run0", refresh=False)
    for draw in (plots.history, plots.importance, plots.contour, plots.parameters_against_loss, plots.timeline):
        started = time.perf_counter()
        draw(trials)
        print(f"plots.{draw.__name__:38} {time.perf_counter() - started:8.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100_000, help="in all")
    parser.add_argument("--experiments", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(LocalMongod(options.folder or scratch, cache_gb=1)).url()
        fill(url, options.trials, options.experiments)
        time_commands(url, scratch, options.repeats)
        time_pages(url)
        time_plots(url)


if __name__ == "__main__":
    main()
