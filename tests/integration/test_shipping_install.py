"""Shipped modules in a fresh process, on nodes with and without the driver's files."""

import shutil
from textwrap import indent

import pytest
from support.processes import write_files

DUMP = """
import pathlib, sys
from hpo_mongo.execution.shipping import dumps
shipment = dumps(objective, exclude=sys.argv[2:])
pathlib.Path(sys.argv[1], "payload").write_bytes(shipment.payload)
pathlib.Path(sys.argv[1], "archive").write_bytes(shipment.archive())
"""
LOAD = """
if __name__ == "__main__":
    import pathlib, pickle, sys, traceback
    sys.excepthook = traceback.print_exception  # as a worker formats errors
    from hpo_mongo.execution.shipping import install
    folder = pathlib.Path(sys.argv[1])
    install((folder / "archive").read_bytes(), str(folder / "private"))
    print(pickle.loads((folder / "payload").read_bytes())())
    assert "numpy" not in sys.modules or "joblib" in sys.modules
"""


@pytest.fixture
def ship(processes, tmp_path):
    """`ship(files, cell)` pickles the cell's `objective` in the project, and returns what starts it on the node."""

    def dump(files, cell, *exclude):
        write_files(processes.project, files)
        processes.script(cell + DUMP, tmp_path, *exclude, env={"PYTHONDONTWRITEBYTECODE": ""}).finish()
        return lambda: processes.script(LOAD, tmp_path, cwd=processes.node)

    return dump


def test_shipped_code_comes_before_the_nodes(ship, processes):
    files = {
        "helper.py": '"""Doc."""\nfrom __future__ import annotations\nfrom space.inner import part\nWHO = "driver"',
        "space/inner/part.py": "from . import other",
        "space/inner/other.py": "WHO = 'driver'",
    }
    run = ship(files, "import helper\nobjective = lambda: (helper.WHO, helper.part.other.WHO, helper.__doc__)")
    shutil.rmtree(processes.project)
    write_files(processes.node, {"helper.py": "WHO = 'node'", "space/__init__.py": "raise SystemExit('node')"})
    assert run().finish() == "('driver', 'driver', 'Doc.')\n"


def test_tracebacks_and_inspect_show_the_shipped_source(ship, processes):
    source = "import inspect\nclass Net: pass\ndef f():\n    print(inspect.getsource(Net))\n    return 1 / 0  # here"
    run = ship({"helper.py": source}, "from helper import f as objective")
    shutil.rmtree(processes.project)
    child = run()
    assert child.wait() == 1
    assert "class Net: pass" in child.output
    assert "return 1 / 0  # here" in child.output


def test_a_scripts_functions_show_their_lines_and_nothing_around_them(ship, processes):
    cell = """
def divide(x):
    return len("mongo://ann:hunter2@host/db") / x  # here
objective, password = lambda: divide(0) + 1, "hunter2"
"""
    run = ship({}, cell)
    shutil.rmtree(processes.project)
    child = run()
    assert child.wait() == 1
    assert 'script_0.py", line 3, in divide\n    return len("mongo://ann:***@host/db") / x  # here' in child.output
    assert "line 4, in <lambda>\n    divide(0) + 1\n" in child.output
    assert "hunter2" not in child.output


@pytest.mark.parametrize(
    "start",
    [
        "import runpy\nrunpy.run_path(sys.argv[0])",
        "import multiprocessing\nmultiprocessing.get_context('spawn').Process(target=main).start()",
    ],
)
def test_a_script_that_runs_under_another_name_travels_by_value(processes, tmp_path, start):
    driver = f"import sys\ndef objective(): return __name__\ndef main():{indent(DUMP, ' ')}"
    driver += "if __name__ == '<run_path>': main()\n"
    processes.script(f"{driver}if __name__ == '__main__':\n{indent(start, ' ')}", tmp_path).finish()
    assert processes.script(LOAD, tmp_path, cwd=processes.node).finish() in ("<run_path>\n", "__mp_main__\n")


def test_processes_that_the_objective_starts_import_shipped_code(ship, processes):
    source = """
        import multiprocessing, subprocess, sys, joblib
        def double(x): return 2 * x
        def f():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                spawned = pool.apply(double, [1])
            plain = subprocess.check_output([sys.executable, "-c", "import helper; print(helper.double(2))"])
            return spawned, int(plain), joblib.Parallel(2)([joblib.delayed(double)(3)])
    """
    run = ship({"helper.py": source}, "from helper import f as objective")
    shutil.rmtree(processes.project)
    assert run().finish() == "(2, 4, [6])\n"


@pytest.mark.parametrize("node", ["has the driver's path", "starts in a copy", "starts in a copy without the code"])
def test_data_files_and_unshipped_siblings_are_found_on_the_node(ship, processes, node):
    files = {
        "pkg/__init__.py": "",
        "pkg/goal.py": """
            import importlib.resources, pathlib
            def f():
                import left_out
                sibling = importlib.import_module("".join(["pkg.", "sibling"]))
                beside = pathlib.Path(__file__).with_name("data.txt").read_text()
                return beside, importlib.resources.files("pkg").joinpath("data.txt").read_text(), sibling.A, left_out.B
        """,
        "pkg/data.txt": "rows",
        "pkg/sibling.py": "A = 1",
        "left_out.py": "B = 2",
    }
    run = ship(files, "from pkg.goal import f as objective", "left_out")
    write_files(processes.project, {"pkg/goal.py": "raise SystemExit('edited since')"})
    if "copy" in node:
        shutil.copytree(processes.project, processes.node, dirs_exist_ok=True)
        shutil.rmtree(processes.project)
    if "without" in node:
        (processes.node / "pkg/goal.py").unlink()
    assert run().finish() == "('rows', 'rows', 1, 2)\n"


@pytest.mark.parametrize("edit", ["write_text('def f(): return \"the new one\"')", "unlink()"])
def test_a_file_changed_between_import_and_shipping_runs_as_imported(ship, edit):
    cell = f"from helper import f as objective\nimport pathlib\npathlib.Path('helper.py').{edit}"
    assert ship({"helper.py": "def f(): return 'old'"}, cell)().finish() == "old\n"
