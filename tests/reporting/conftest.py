import re
import shutil
from pathlib import Path

import pytest
from fakes import RIGHT, WRONG, Scripted, inc_problem, write_rows

import specloom


@pytest.fixture
def run_of():
    """A real run on twelve problems, which passes those with the given numbers."""

    def make(name, passing, wrong=WRONG, **settings):
        suite = write_rows("suite.jsonl", [inc_problem(f"T/{number}") for number in range(12)])
        model = Scripted(
            lambda prompt: RIGHT if int(re.search(r"T/(\d+)", prompt)[1]) in passing else wrong, name=name
        )
        return str(specloom.bench(suite, model=model, run_dir=re.sub(r"\W", "", name), **settings).run)

    return make


@pytest.fixture
def page():
    """A page in Chromium, with no network. It fails the test on any error in its console."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=browser, args=["--disable-background-networking", "--disable-component-update"]
        )
        context = chromium.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page, complaints = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url),
        )
        yield page
        chromium.close()
    assert complaints == []


@pytest.fixture
def open_report(cli, page):
    """Write a report on some runs, and open it afresh in `page`."""

    def write_and_open(*runs, link=""):
        assert cli("report", *runs, "-o", "report.html").status == 0
        page.goto("about:blank")
        page.goto(Path("report.html").resolve().as_uri() + link)

    return write_and_open
