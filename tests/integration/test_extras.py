"""Without its extra, a feature says which one it needs."""

import subprocess
import sys

CORE_INSTALL = """
import sys

sys.modules.update(dict.fromkeys(["flask", "jinja2", "lightgbm", "matplotlib", "pandas", "plotly", "sklearn"]))
from hpo_mongo import *

for line in sys.argv[1:]:
    try:
        exec(line)
    except ImportError as error:
        print(error)
"""
NEEDS = {
    "fmin(abs, hp.float('x', 0, 1), smac.suggest, 1, verbose=False)": "sklearn",
    "Trials().to_dataframe()": "sklearn",
    "import hpo_mongo.sklearn": "sklearn",
    "import hpo_mongo.plots": "plots",
    "import hpo_mongo.plotting": "plots",
    "import hpo_mongo.automl": "automl",
}


def test_each_feature_names_its_extra():
    done = subprocess.run([sys.executable, "-c", CORE_INSTALL, *NEEDS], capture_output=True, text=True, check=True)
    advice = [line.rpartition(": ")[2] for line in done.stdout.splitlines()]
    assert advice == [f'pip install ".[{extra}]"' for extra in NEEDS.values()]


def test_the_progress_bar_asks_a_notebook_for_no_widgets():
    notebook = """
import sys, types
sys.modules["ipywidgets"] = sys.modules["ipykernel.zmqshell"] = None
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(config={"IPKernelApp": {}}))
from hpo_mongo import fmin, hp, rand
fmin(abs, hp.float("x", 0, 1), rand.suggest, 1)
"""
    assert subprocess.run([sys.executable, "-c", notebook], capture_output=True, text=True, check=True).stderr == ""
