"""A wait is shown even where there is no terminal, and a long one doesn't flood the log."""

import threading
from itertools import pairwise

from specloom.cli.display import Activity
from specloom.cli.waiting import Wait


def test_the_first_line_comes_after_two_seconds_and_the_rest_ever_more_rarely(monkeypatch):
    now = 0
    monkeypatch.setattr("specloom.cli.waiting.monotonic", lambda: now)
    monkeypatch.setattr("specloom.cli.waiting.SHORTEST_SILENCE", 2)
    wait, lines = Wait(), {}
    wait.update("Running the tests")
    for now in range(900):
        if line := wait.take_due_line():
            lines[now] = line
    assert (min(lines), lines[2], lines[4]) == (2, "Running the tests (2 s)", "Running the tests (4 s)")
    assert max(later - earlier for earlier, later in pairwise(lines)) == 30
    assert len(lines) < 45

    wait.restart()
    wait.update("Grading", "1/3")
    assert wait.take_due_line() == ""
    now += 2
    assert wait.take_due_line() == "Grading (1/3, 2 s)"


def test_a_log_shows_the_label_while_the_command_itself_is_blocked(monkeypatch):
    lines, was_said = [], threading.Event()
    monkeypatch.setattr("specloom.cli.waiting.SHORTEST_SILENCE", 0)
    monkeypatch.setattr("specloom.cli.display.say", lambda line: (lines.append(line), was_said.set()))
    activity = Activity()
    activity("Running the tests", 0, None)
    with activity:
        assert was_said.wait(60)
    assert lines[0].startswith("Running the tests (")
