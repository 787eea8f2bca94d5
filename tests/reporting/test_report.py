import json
import re
import shutil
from pathlib import Path

import pytest
from fakes import RIGHT, WRONG, Scripted, chat, fenced

import specloom

HOSTILE = "</script><img src=x onerror=document.title='ran'><!--"


def attempts_in(path="report.html"):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', Path(path).read_text())[1])[
        "attempts"
    ]


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=browser, args=["--disable-background-networking", "--disable-component-update"]
        )
        page, complaints = chromium.new_context(offline=True).new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url),
        )
        yield page
        chromium.close()
    assert complaints == []


def test_in_a_browser(cli, run_of, page):
    hostile = fenced(f'def inc(x):\n    return "{HOSTILE}"')
    runs = [
        run_of("<i>first</i>", {0, 1}, hostile),
        run_of("second", {1, 2}, strategy="best-of-n", max_calls=2),
    ]
    assert cli("report", *runs, "-o", "report.html").status == 0
    page.goto(Path("report.html").resolve().as_uri())
    rows = page.locator("#grid tbody tr")
    assert (
        rows.count(),
        "<i>first</i>" in page.inner_text("#scores"),
        page.locator("#cost svg").first.is_visible(),
    ) == (12, True, True)
    page.select_option("#filter", "Runs disagree")
    assert rows.locator("th").all_inner_texts() == ["T/0", "T/2"]
    page.fill("#search", "ONERROR")
    rows.locator("a").first.focus()
    page.keyboard.press("Enter")
    page.wait_for_selector("dialog[open]")
    assert (HOSTILE in page.inner_text("dialog"), page.locator("img").count(), page.title()) == (
        True,
        0,
        "suite.jsonl · specloom",
    )
    link = page.url
    page.keyboard.press("Escape")
    page.wait_for_selector("dialog", state="hidden")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.goto("about:blank")
    page.goto(link)
    assert "T/2" in page.inner_text("dialog h2")

    solved = specloom.solve("inc(x): add one", ["inc(1) == 2"], model=Scripted(WRONG, RIGHT))
    cli("report", solved.run, "-o", "solve.html")
    page.goto(Path("solve.html").resolve().as_uri())
    assert all(
        part in page.inner_text("main")
        for part in ("verified", "add one", "Trace", "-    return x - 1", "expected 2, got 0")
    )


def test_a_tree_marks_each_function(cli):
    tests = [{"input": "((1,), {})", "output": "2"}]
    parts = [
        {"name": name, "statement": "Add one.", "dependencies": uses, "test_code": tests}
        for name, uses in (("inc", []), ("top", ["inc"]))
    ]
    Path("tree.json").write_text(
        json.dumps([{"problem-id": "t", "problem-description": "", "subproblems": parts}])
    )
    model = Scripted(lambda prompt: fenced("def top(x):\n    return inc(y)") if "`top`" in prompt else RIGHT)
    for turns in ("multi", "single"):
        specloom.bench("tree.json", model=model, turns=turns, run_dir=turns)
    cli("report", "multi", "single", "-o", "report.html")
    attempt = attempts_in()[0][0]
    assert ([(each["name"], each["passed"]) for each in attempt["tree"]], attempt["kind"]) == (
        [("inc", True), ("top", False)],
        "insufficient globalization",
    )
    assert all(part in Path("report.html").read_text() for part in ("Several turns against one", "By DSC"))


def test_a_model_labels_only_on_request_and_is_named(cli, server, run_of):
    run = run_of("a", {*range(11)})
    Path(run, "result.json").unlink()
    server.answers = [chat("3")]
    assert "partial" in cli("report", run, "-o", "report.html", *server.flags).err
    assert (server.requests, "kind" in attempts_in()[0][11]) == ([], False)
    cli("report", run, "-o", "report.html", "--label-errors", *server.flags)
    assert (attempts_in()[0][11]["kind"], "+ 1 model-labelled" in Path("report.html").read_text()) == (
        "instruction misinterpretation",
        True,
    )


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("raise type('Absent', (ImportError,), {})", "insufficient globalization"),
        ("return inc(x, x)", "instruction misinterpretation"),
        ('raise ValueError("NameError: it doesn\'t define x")', None),
    ],
)
def test_an_errors_kind_comes_from_its_exception(cli, run_of, body, kind):
    run = run_of("a", {*range(11)}, fenced(f"def inc(x):\n    {body}"), strategy="direct")
    cli("report", run, "-o", "report.html")
    assert attempts_in()[0][11].get("kind") == kind
