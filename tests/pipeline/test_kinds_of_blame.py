"""Secrets stay out of prompts and run folders, and what isn't the code's fault is not blamed on it."""

import os
import stat
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from commands import BODY, CHANGING, WRITING, Job, run_job
from fakes import fenced
from projects import pytest_passes

pytestmark = pytest.mark.slow

GREET = Job("greet", f"def greet(name):\n    {BODY}\n", ("greet('Bo') == 'Hi Bo'",))
RIGHT_GREET = fenced("def greet(name):\n    return 'Hi ' + name")
# Made up. Each holds the mark by which the tests look for it.
MARK = "Zq7planted"
SECRETS = f'SMTP_PASSWORD = "{MARK}pony"\nAUTH = {{"Authorization": "Bearer {MARK}0864213579"}}\n'
WITH_SECRETS = replace(
    GREET,
    source=f"{SECRETS}\n\n{GREET.source}",
    # So that the values are also among the variables of a traceback.
    old_body="login = (SMTP_PASSWORD, AUTH)\n    return name.missing(login)",
    files={"mail.yaml": f"host: relay\npassword: {MARK}mule\n"},
)


@pytest.mark.parametrize(("command", "over_mcp"), [*((command, False) for command in WRITING), ("fix", True)])
def test_a_labelled_secret_reaches_neither_the_model_nor_the_stored_run(command, over_mcp):
    old_mask = os.umask(0o022)
    try:
        options = {"settings": {"no_cache": False}, "over_mcp": over_mcp, "read": ["mail.yaml"]}
        result = run_job(command, WITH_SECRETS, RIGHT_GREET, **options)
    finally:
        os.umask(old_mask)
    assert result.status == "verified", result.said
    assert "relay" in result.prompts[0]
    assert MARK not in "".join(result.prompts)
    assert command == "output" or Path("app.py").read_text().startswith(SECRETS)
    home = Path(os.environ["SPECLOOM_HOME"])
    stored = [path for path in home.rglob("*") if path.is_file()]
    assert any(path.name == "events.jsonl" for path in stored)
    assert [path for path in stored if MARK.encode() in path.read_bytes()] == []
    assert [path for path in stored if others_can_read(path, home)] == []


def others_can_read(file, home):
    folders = [folder for folder in file.parents if folder.is_relative_to(home)]
    can_enter = all(folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders)
    return can_enter and file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)


@pytest.mark.parametrize("command", CHANGING)
def test_a_read_only_file_is_written_or_named_as_the_cause(command):
    result = run_job(command, GREET, RIGHT_GREET, prepare=lambda: Path("app.py").chmod(0o444))
    if result.status == "verified":
        assert pytest_passes()
    else:
        assert "app.py" in result.reason
        assert any(words in result.reason.lower() for words in ("read-only", "permission", "writ")), (
            result.said
        )
        assert not result.wrote


@pytest.mark.parametrize("command", WRITING)
def test_a_silent_server_is_named_as_the_cause(command):
    over = threading.Event()

    def reply_too_late():
        over.wait(120)
        return RIGHT_GREET

    # The time must run out in the call, and not before it, even on a busy machine.
    try:
        result = run_job(command, GREET, reply_too_late, settings={"max_seconds": 12})
    finally:
        over.set()
    assert result.prompts
    assert result.status != "verified"
    assert any(words in result.reason for words in ("server", "no reply", "answer")), result.said


@pytest.mark.parametrize("command", [*CHANGING, "check"])
@pytest.mark.parametrize(
    ("needed", "conftest"),
    [
        (".env.local", "import glob\n\nREGION = open(glob.glob('.env.local')[0]).read()\n"),
        ("DEPOT_API_TOKEN", "import os\n\nTOKEN = os.environ['DEPOT_API_TOKEN']\n"),
    ],
    ids=["file", "variable"],
)
def test_tests_that_cannot_start_name_what_is_withheld_and_cost_no_call(
    command, needed, conftest, monkeypatch
):
    monkeypatch.setenv("DEPOT_API_TOKEN", "made-up")
    tests = "from app import greet\n\n\ndef test_greet():\n    assert greet('Al') == 'Hi Al'\n"
    files = {"conftest.py": conftest, "test_greet.py": tests}
    if needed.startswith("."):
        files[needed] = "REGION=north\n"
    job = replace(GREET, files=files)
    if command == "check":
        job = replace(job, old_body="return 'Hi ' + name")
    evidence = {"into": {"tests": "test_greet.py"}, "edit": {"tests": ["test_greet.py"]}}.get(command, {})
    result = run_job(command, job, RIGHT_GREET, **evidence)
    assert result.status != "verified"
    assert needed in result.said
    assert (result.prompts, result.wrote) == ([], False)


STAMPED_TESTS = """\
import time

import pytest

from app import greet


@pytest.mark.parametrize("name", ["Al", f"guest {time.time_ns()}"])
def test_greeting_names(name):
    assert name in greet(name)


def test_greeting():
    assert greet("Cy") == "Hi Cy"
"""


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("into", "test_stamped.py"),
        ("into", None),
        ("fix", ["test_stamped.py"]),
        ("fix", []),
        ("edit", ["test_stamped.py"]),
        ("edit", []),
    ],
)
def test_a_test_whose_id_differs_in_each_run_is_not_taken_for_a_broken_one(command, tests):
    job = replace(GREET, old_body="return name", files={"test_stamped.py": STAMPED_TESTS})
    result = run_job(command, job, RIGHT_GREET, tests=tests)
    assert result.status == "verified", result.said
    assert pytest_passes()


def test_check_counts_a_test_whose_id_differs_in_each_run():
    job = replace(GREET, old_body="return 'Hi ' + name", files={"test_stamped.py": STAMPED_TESTS})
    result = run_job("check", job)
    assert result.status == "verified", result.said
