"""The dashboard and the report in headless Chromium."""

import contextlib
import os
import re

import pytest
from support.browser import NO_BROWSER, Browser, is_installed

MARKUP = "<img src=x onerror=alert(1)></script>"
PLOTTED = "[...document.querySelectorAll('.panel:has(.main-svg)')].map(it => it.dataset.panel)"
FIGURES = ["history", "importance", "curves", "contour", "timeline", "against_loss", "parallel", "over_time"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not is_installed():
        if os.environ.get("HPO_REQUIRE_MONGOD") == "1":
            pytest.fail(f"HPO_REQUIRE_MONGOD is set, and this test {NO_BROWSER}.", pytrace=False)
        pytest.skip(NO_BROWSER)
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as opened:
        yield opened


def test_a_visit_to_the_live_dashboard(browser, hpo, mongo_db, copy_filled, processes):
    server = processes.start(["hpo", "dashboard", f"--mongo={hpo.url}", "--port=0"])
    server.wait_for_output("Ctrl-C")
    browser.open(re.search(r"http://127\.0\.0\.1:\d+/", server.output)[0])
    assert browser.texts(".empty strong") == ["No experiments yet", "No workers"]

    copy_filled(mongo_db)
    browser.wait_for("document.querySelectorAll('a.strong').length == 4")
    browser.open(browser.value("document.querySelector('a[href$=main]').href"))
    assert browser.value(PLOTTED) == FIGURES
    assert "a.b <i>$x$</i>" in browser.texts("[data-panel=importance] .ytick")
    assert browser.texts(".tiles .big")[1] == f"{hpo.status('main')['best_loss']:.6g}"

    tick = "getComputedStyle(document.querySelector('.ytick text')).fill"
    light = browser.value(tick), browser.value("getComputedStyle(document.body).backgroundColor")
    browser.click("#theme")
    browser.wait_for(f"{tick} != {light[0]!r} && getComputedStyle(document.body).backgroundColor != {light[1]!r}")

    browser.click(".axes select option[value=batch]")
    browser.wait_for("document.querySelector('[data-panel=contour] .xtitle').textContent == 'batch'")

    hpo("import", "-", "--exp-key=main", stdin="lr,x,batch,model,a.b <i>$x$</i>,loss\n0.01,0,32,tree,=1+1,-7\n")
    browser.wait_for("document.querySelector('[data-panel=history] .plot').data.at(-1).y.at(-1) == -7")
    assert browser.texts(".tiles .big")[1] == "-7"

    browser.value("scrollTo(0, 0)")
    browser.point_at("[data-panel=history] .point", click=True)
    browser.wait_for("location.search.endsWith('tid=7') && document.querySelector('.main-svg') != null")
    browser.open(browser.value("location.href").replace("tid=7", "tid=3"))
    assert [MARKUP in text for text in browser.texts("pre")] == [True, True]
    assert browser.value("document.images.length") == 0
    assert browser.errors() == []

    server.end()
    assert "does not answer" in browser.wait_for("document.querySelector('#offline:not([hidden])')?.textContent")


def test_the_report_of_a_saved_file_works_from_disk(browser, filled, tmp_path):
    filled("report", filled.saved, "-o", tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    assert browser.value(PLOTTED) == FIGURES
    assert browser.value("performance.getEntriesByType('resource').length") == 0

    browser.click("[data-sortable] th:nth-child(3) button")
    by_loss = [str(row["tid"]) for row in filled.json("trials", "--exp-key=main", "--sort=loss")]
    assert browser.texts("[data-sortable] td:first-child") == by_loss
    assert browser.texts("pre") == []
    browser.click("a[href='#trial-3']")
    assert [MARKUP in text for text in browser.texts("pre")] == [True, True]
    assert browser.value("document.images.length") == 0
    assert [error for error in browser.errors() if "ERR_CONNECTION_REFUSED" not in error] == []
