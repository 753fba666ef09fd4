"""Every example, and every `python` block of the manual, runs as it is written."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/**/*.py"))

BLOCK = re.compile(r"^(?P<indent> *)```python\n(?P<code>.*?)^(?P=indent)```", re.MULTILINE | re.DOTALL)
DEFAULT_SERVER = re.compile(
    r"""(?: (?:localhost|127\.0\.0\.1):27017 | localhost(?=/hpo)
          | (?:(?<=mongo://)|(?<=mongodb://)) localhost(?![:\w.]) )
        (?P<database>/\w+)?""",
    re.VERBOSE,
)
OTHER_SERVER = re.compile(r"mongo(?:db)?(?:\+srv)?://[^\s\"']+|MongoClient\(\)")


def program_of(page):
    """The page's blocks as one script, each line at its line number in the page."""
    lines = [""] * (page.count("\n") + 1)
    for block in BLOCK.finditer(page):
        first = page.count("\n", 0, block.start("code"))
        for number, line in enumerate(block["code"].splitlines(), first):
            lines[number] = line.removeprefix(block["indent"])
    return "\n".join(lines)


def point_at(source, host, database):
    """Replace the default server, where a developer may keep real data. Any other server is refused."""
    source = DEFAULT_SERVER.sub(lambda match: f"{host}/{database}" if match["database"] else host, source)
    others = [url for url in OTHER_SERVER.findall(source) if f"://{host}" not in url]
    assert not others, f"This code would connect to {others}. Fence a block that cannot run as ```py."
    return source


@pytest.fixture
def run(processes, request):
    """Run a script, with a scratch server and a worker if it needs them, and return its output."""

    def run_script(source, name):
        host, database, env = "scratch", "unused", {"MPLBACKEND": "Agg"}
        if DEFAULT_SERVER.search(source):
            host = f"127.0.0.1:{request.getfixturevalue('mongod').port}"
            database = request.getfixturevalue("mongo_db").name
            env["HPO_MONGO_URL"] = f"{host}/{database}"
            processes.worker(env["HPO_MONGO_URL"])
        return processes.script(point_at(source, host, database), name=name, env=env).finish(timeout=170)

    return run_script


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_page(page, run):
    run(program_of(page.read_text()), f"{page.stem}_md.py")


@pytest.mark.parametrize("example", [path for path in EXAMPLES if path.name != "demo.py"], ids=lambda path: path.name)
def test_example(example, run, processes):
    shutil.copytree(example.parent, processes.project, dirs_exist_ok=True)
    run(example.read_text(), example.name)


@pytest.mark.parametrize("mode", ["scratch mongod", "embedded pool"])
def test_the_demo_says_how_it_runs(mode, processes, request):
    if mode == "scratch mongod":
        request.getfixturevalue("require_mongod")
    path = os.environ["PATH"] if mode == "scratch mongod" else str(processes.node)
    command = [sys.executable, ROOT / "examples/demo.py", "--trials=6", "--workers=2"]
    output = processes.start(command, env={"PATH": path}).finish()
    assert mode in output
    assert "6/6" in output
    assert float(re.search(r"Best of 6 trials: ([\d.]+)%", output)[1]) > 90


def test_blocks_keep_their_line_numbers():
    page = "Text\n```python\na = 1\n```\n```py\nno\n```\n- item\n  ```python\n  if a:\n      b = 2\n  ```\n"
    assert {n: line for n, line in enumerate(program_of(page).split("\n"), 1) if line} == {
        3: "a = 1",
        10: "if a:",
        11: "    b = 2",
    }


def test_no_page_can_reach_a_server_of_the_developers():
    for url in ("mongo://localhost:27017/hpo/jobs", "mongo://localhost/other/jobs", "mongo://127.0.0.1:27017/x/jobs"):
        assert point_at(url, "h:1", "fresh") == "mongo://h:1/fresh/jobs"
    assert point_at("--mongo=localhost/hpo", "h:1", "fresh") == "--mongo=h:1/fresh"
    with pytest.raises(AssertionError, match="would connect"):
        point_at("MongoTrials('mongodb+srv://cluster.invalid/hpo')", "h:1", "fresh")
