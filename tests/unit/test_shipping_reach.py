"""What `dumps` takes along, and what it says when it cannot."""

import functools
import importlib
import os
import pickle
import py_compile
import sys
import threading
import tracemalloc
import zipfile

import pytest
from support.processes import write_files

from hpo_mongo.exceptions import CannotShip, InvalidArgument
from hpo_mongo.execution.shipping import dumps


@pytest.fixture
def project(tmp_path, monkeypatch):
    """`project(files)` writes importable modules, which are forgotten after the test."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = set(sys.modules)

    def write(files):
        write_files(tmp_path, files)
        importlib.invalidate_caches()

    yield write
    for name in set(sys.modules) - before:
        if name.startswith("my"):
            del sys.modules[name]


def notebook_function(source):
    """The function `f` of a cell that has no file."""
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["f"]


def test_only_what_is_reached_travels(project):
    project(
        {
            "my_goal.py": """
                import json, numpy.linalg, hpo_mongo
                from my_pkg import first
                def f(x):
                    import my_late, click, not_installed_anywhere
                    return importlib.import_module("my_dynamic")
            """,
            "my_pkg/__init__.py": "",
            "my_pkg/first.py": "from .inner.deep import VALUE",
            "my_pkg/inner/deep.py": "VALUE = 1\ndef g():\n    from .. import second",
            "my_pkg/second.py": "import importlib\nimportlib.import_module('.third', __package__)",
            "my_pkg/third.py": "import my_goal",
            "my_pkg/unused.py": "",
            "my_pkg/data.txt": "",
            "my_late/__init__.py": "raise SystemExit('the driver must not import this')",
            "my_dynamic.py": "this is not Python",
            "my_secrets.py": "",
        }
    )
    shipment = dumps(importlib.import_module("my_goal").f)
    assert set(shipment.modules) == {"my_goal", "my_late", "my_dynamic", "my_pkg"} | {
        f"my_pkg.{name}" for name in ("first", "inner", "inner.deep", "second", "third")
    }
    assert shipment.packages == ["click", "numpy"]


@pytest.mark.parametrize(
    "cell",
    [
        "import my_helper\ndef f(x): return my_helper.g(x)",
        "from my_helper import g\nf = lambda x: g(x)",
        "from my_helper import cached as f",
        "from my_helper import Model\nf = Model()",
        "from my_helper import Model\nclass f(Model): pass",
        "def f(x):\n    def inner():\n        from my_helper import g",
        "class f:\n    def method(self):\n        import my_helper",
        "def f(x): return __import__('my_helper')",
        "from importlib import import_module\ndef f(x): return import_module(name='my_helper')",
    ],
)
def test_every_way_to_reach_a_module_from_a_notebook(project, cell):
    project(
        {"my_helper.py": "import functools\ndef g(x): pass\n@functools.cache\ndef cached(): pass\nclass Model: pass"}
    )
    shipment = dumps(notebook_function(cell))
    assert (list(shipment.modules), shipment.packages) == (["my_helper"], [])


def test_a_star_import_takes_the_submodules_that_it_names(project):
    project(
        {"my_top.py": "from my_all import *\ndef f(): pass", "my_all/__init__.py": "__all__ = ['a']", "my_all/a.py": ""}
    )
    assert list(dumps(importlib.import_module("my_top").f).modules) == ["my_all", "my_all.a", "my_top"]


def test_a_worker_need_not_have_what_the_code_can_do_without(project):
    project(
        {
            "my_goal.py": """
                from typing import TYPE_CHECKING
                try:
                    import click, my_extra
                except ImportError:
                    pass
                if TYPE_CHECKING:
                    import scipy
                else:
                    import psutil
                def f(x): pass
                if __name__ == "__main__":
                    import pymongo, my_report
            """,
            "my_extra.py": "import tqdm",
            "my_report.py": "",
        }
    )
    shipment = dumps(importlib.import_module("my_goal").f)
    assert (list(shipment.modules), shipment.packages) == (["my_extra", "my_goal"], ["psutil"])


def test_a_package_that_pip_put_in_a_plain_folder_is_not_the_users(project):
    project({"my_lib/__init__.py": "", "my_lib-1.dist-info/RECORD": "my_lib/__init__.py,,\n", "my_own.py": ""})
    shipment = dumps(notebook_function("def f(): import my_lib, my_own"))
    assert (list(shipment.modules), shipment.packages) == (["my_own"], ["my_lib"])


def test_modules_in_a_zip_file_travel(project, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as file:
        file.writestr("my_zipped.py", "A = 1")
    monkeypatch.syspath_prepend(tmp_path / "code.zip")
    assert dumps(notebook_function("def f(): import my_zipped")).modules["my_zipped"].content == b"A = 1"


def test_exclusion_by_name_glob_and_variable(project, monkeypatch):
    project({"my_a/__init__.py": "", "my_a/big.py": "import my_c", "my_b1.py": "", "my_c.py": ""})
    f = notebook_function("def f(): import my_a.big, my_b1, click")
    assert list(dumps(f).modules) == ["my_a", "my_a.big", "my_b1", "my_c"]
    assert list(dumps(f, exclude=["my_a"]).modules) == ["my_b1"]
    monkeypatch.setenv("HPO_SHIP_EXCLUDE", "my_b*, click")
    shipment = dumps(f, exclude=["my_a.*"])
    assert (list(shipment.modules), shipment.packages) == (["my_a"], [])


def test_the_size_cap_names_the_largest_module_and_the_ways_out(project, monkeypatch):
    project({"my_big.py": "#" * 300_000})
    f = notebook_function("def f(): import my_big")
    monkeypatch.setenv("HPO_SHIP_MAX_MB", "0.2")
    with pytest.raises(CannotShip, match=r"my_big \(0.3 MB\).*HPO_SHIP_EXCLUDE.*HPO_SHIP_MAX_MB"):
        dumps(f)
    monkeypatch.setenv("HPO_SHIP_MAX_MB", "lots")
    with pytest.raises(InvalidArgument, match="HPO_SHIP_MAX_MB"):
        dumps(f)


def test_the_archive_depends_on_content_and_not_on_time(project, tmp_path):
    project({"my_a.py": "A = 1", "my_b.py": ""})
    first = dumps(notebook_function("def f(): import my_a, my_b")).archive()
    os.utime(tmp_path / "my_a.py", (0, 0))
    assert dumps(notebook_function("def f(): import my_b, my_a")).archive() == first
    project({"my_a.py": "A = 2"})
    assert dumps(notebook_function("def f(): import my_a, my_b")).archive() != first


def test_a_large_closure_is_copied_once():
    data = bytes(40_000_000)
    tracemalloc.start()
    shipment = dumps(lambda: data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * len(data)
    assert pickle.loads(shipment.payload)() == data


OLD, NEW = "SCALE = 1\ndef f(x): return SCALE * x", "SCALE = 20\ndef f(x): return SCALE * x"


def test_an_edit_travels_only_after_a_reload(project, caplog):
    project({"my_goal.py": OLD})
    module = importlib.import_module("my_goal")
    dumps(module.f)
    project({"my_goal.py": NEW})
    assert dumps(module.f).modules["my_goal"].content.decode() == OLD
    assert "my_goal.py has changed" in caplog.text
    assert dumps(importlib.reload(module).f).modules["my_goal"].content.decode() == NEW


def test_a_module_that_was_patched_in_place_travels_as_patched(project):
    project({"my_goal.py": OLD})
    module = importlib.import_module("my_goal")
    dumps(module.f)
    project({"my_goal.py": NEW})
    exec(NEW, vars(module))
    assert dumps(module.f).modules["my_goal"].content.decode() == NEW


def test_an_edit_that_cannot_be_undone_is_reported(project, tmp_path, caplog):
    project({"my_goal.py": OLD})
    module = importlib.import_module("my_goal")
    project({"my_goal.py": OLD + " + 1"})
    py_compile.compile(tmp_path / "my_goal.py")
    dumps(module.f)
    assert "the old version is gone" in caplog.text


def test_a_new_comment_or_a_global_set_at_run_time_is_no_edit(project, caplog):
    project({"my_goal.py": OLD})
    module = importlib.import_module("my_goal")
    module.SCALE = 5
    project({"my_goal.py": "# Note.\n" + OLD})
    assert dumps(module.f).modules["my_goal"].content.startswith(b"# Note.")
    assert not caplog.text


class Holder:
    def __init__(self, value):
        self.fine, self.guard = [1], value

    def method(self):
        pass


class Slotted:
    __slots__ = ("slot",)

    def __init__(self, value):
        self.slot = value


def closing_over(handle):
    return lambda x: handle


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (closing_over, "closure variable 'handle'"),
        (lambda lock: lambda x, y=1, L=lock: x, "default of argument 'L'"),
        (lambda lock: lambda x, *, key=lock: x, "default of argument 'key'"),
        (lambda lock: eval("lambda x: [GUARD for _ in x]", {"GUARD": lock}), "global variable 'GUARD'"),
        (lambda lock: Holder(lock).method, "attribute 'guard' of Holder"),
        (Slotted, "attribute 'slot' of Slotted"),
        (lambda lock: type("Local", (), {"shared": lock})(), "attribute 'shared' of Local"),
        (lambda lock: functools.partial(print, 1, lock), "argument 1 of a partial"),
        (lambda lock: functools.partial(print, file=lock), "argument 'file' of a partial"),
        (lambda lock: closing_over({"db": [Holder(lock)]}), "'handle' .* item 'db' -> item 0 -> attribute 'guard'"),
    ],
)
def test_what_cannot_be_pickled_is_named(build, named):
    with pytest.raises(CannotShip, match=f"lock.*{named}"):
        dumps(Holder(build(threading.Lock())))


def test_an_open_file_and_a_generator_are_named(tmp_path):
    with (tmp_path / "log").open("w") as log, pytest.raises(CannotShip, match="variable 'log'"):
        dumps(lambda x: log.write(x))
    batches = (n for n in range(3))
    with pytest.raises(CannotShip, match="variable 'batches'"):
        dumps(lambda x: next(batches))
