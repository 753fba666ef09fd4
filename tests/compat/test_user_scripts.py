"""Scripts in the styles that people write print the same on hyperopt and, with the import changed, on this package."""

import contextlib
import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_prints_the_same_on_both(script, tmp_path, capsys, monkeypatch):
    plt.switch_backend("Agg")
    outputs = []
    for package in ("hyperopt", "hpo_mongo"):
        source = re.sub(r"\bhyperopt\b", package, script.read_text())
        (tmp_path / package).mkdir()
        monkeypatch.setitem(sys.modules, "script", ModuleType("script"))
        with contextlib.chdir(tmp_path / package):
            exec(compile(source, script, "exec"), vars(sys.modules["script"]))
        plt.close("all")
        outputs.append(capsys.readouterr().out)
    assert outputs[1] == outputs[0] != ""
