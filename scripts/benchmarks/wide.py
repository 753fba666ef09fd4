"""Time every feature through each interface, at a usual size and at ten times that, beside hyperopt and Optuna.

    python wide.py [CASE ...] [--only hpo_mongo] [--patience 60]

Each figure is taken in a process of its own, with 8 GB of memory and `--patience` seconds, and is in wall-clock
seconds without imports. A scratch mongod is started on loopback. The cases are in wide_cases.py. After them,
tools.py times `hpo`, the plots and the dashboard, unless cases are named.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from wide_cases import CASES, Run

from hpo_mongo.storage.server import LocalMongod

MEMORY = 8_000_000_000


def measure_here(name: str, system: str, size: str, url: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    with contextlib.ExitStack() as stack:
        run = Run(system, url, stack)
        CASES[name].function(run, int(size))


def measure(name: str, system: str, size: int, url: str, patience: float) -> tuple[dict[str, float], str]:
    """The seconds of each step that ended, and why the others did not."""
    command = [sys.executable, Path(__file__).resolve(), "--inside", name, system, str(size), url]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        try:
            trouble = "fails" if process.wait(patience) else "-"
        except subprocess.TimeoutExpired:
            trouble = "too slow"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        lines = log.read().splitlines()
    if trouble == "fails":
        print(f"{name}, {system}, {size}:", *lines[-3:], sep="\n", file=sys.stderr)
    return dict(json.loads(line) for line in lines if line.startswith('["')), trouble


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--only", help="the start of the systems' names")
    parser.add_argument("--patience", type=float, default=60)
    parser.add_argument("--inside", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return measure_here(*args.inside)
    with tempfile.TemporaryDirectory() as folder, LocalMongod(folder, cache_gb=2) as server:
        for name in args.cases or CASES:
            case = CASES[name]
            print(f"\n{name}: {case.function.__doc__}\n{'':44}" + "".join(f"{size:>14,}" for size in case.sizes))
            for number, system in enumerate(s for s in case.systems if s.startswith(args.only or "")):
                runs = [measure(name, system, n, server.url(f"{name}{number}_{n}"), args.patience) for n in case.sizes]
                for step in dict.fromkeys(step for steps, _ in runs for step in steps) or [""]:
                    cells = (f"{steps[step]:.4f}" if step in steps else trouble for steps, trouble in runs)
                    print(f"  {system:22}{step:20}" + "".join(f"{cell:>14}" for cell in cells), flush=True)
    for options in () if args.cases else (["--trials=10000"], [], ["--experiments=200"]):
        print("\ntools.py", *options, flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name("tools.py"), *options], check=True)


if __name__ == "__main__":
    main()
