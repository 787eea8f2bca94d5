"""How long a report on 5,000 attempts takes to build, and to be usable in Chromium.

python benchmarks/report.py
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import specloom

ATTEMPTS = 2500
BODY = "".join(f"    step_{line} = len(str(step_{line - 1})) + {line}\n" for line in range(1, 20))


class Repairing:
    """Fails twice with a 20-line function, so that each attempt has traces and diffs."""

    info = specloom.ModelInfo("repairing-70b")

    def complete(self, request):
        ending = "x + 1" if "* 77" in request.text else "x * 77" if "* 55" in request.text else "x * 55"
        return specloom.Reply(
            f"```python\ndef inc(x):\n    step_0 = x\n{BODY}    return {ending} if x > 0 else 0\n```",
            300,
            200,
        )


def copies_of_one_attempt(folder: Path) -> Path:
    """Running each would only measure `bench`."""
    problem = {
        "task_id": "T/0",
        "prompt": 'def inc(x):\n    """Add one.\n    >>> inc(1)\n    2\n    """\n',
        "entry_point": "inc",
        "test": "def check(f):\n    assert f(4) == 5\n",
    }
    (suite := folder / "suite.jsonl").write_text(json.dumps(problem))
    run = specloom.bench(
        suite, model=Repairing(), strategy="auto", skip="auto-fixes", no_cache=True, run_dir=folder / "a"
    ).run
    for name in ("events.jsonl", "results.jsonl"):
        text = (run / name).read_text()
        (run / name).write_text("".join(text.replace("T/0", f"T/{number}") for number in range(ATTEMPTS)))
    return run


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    first = copies_of_one_attempt(folder)
    second, page_file = shutil.copytree(first, folder / "b"), folder / "report.html"
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "specloom", "report", first, second, "-o", page_file], check=True)
    print(f"built in {time.monotonic() - started:.1f} s, {page_file.stat().st_size / 1e6:.0f} MB")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_context(offline=True).new_page()
        started = time.monotonic()
        page.goto(page_file.as_uri())
        page.wait_for_selector("#grid a", state="attached")
        print(f"loaded in {time.monotonic() - started:.1f} s")
        page.fill("#search", f"T/{ATTEMPTS - 1}")
        page.click("#grid a")
        page.wait_for_selector("dialog[open] .steps")
        print(f"searched and opened an attempt at {time.monotonic() - started:.1f} s")
