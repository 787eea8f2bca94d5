"""Running the user's own pytest in the sandbox, and reading what our plug-in reports."""

import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from specloom.core.checks import Checkpoint, CheckResult, Job, Outcome, Place, PytestCommand
from specloom.core.raised import Raised
from specloom.project.interpreters.sandbox_pools import lendable_pytest
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.raised import read_raised

# Added to the project's own. They change how much is run and printed, never a test's result.
OPTIONS = ("-q", "--tb=native", "--color=no", "--maxfail=0", "--continue-on-collection-errors")
PASSED, TESTS_FAILED, NO_TESTS = 0, 1, 5
LONGEST_RUN, LONGEST_TEST = 3600.0, 60.0
MOST_RESTARTS = 5
# How a test says that a result is wrong. pytest gives its `Failed` no module.
ASSERTIONS = (AssertionError, "Failed", "doctest.DocTestFailure")
# In place of a test, where pytest could load none.
ALL_TESTS = "."
HUNG = "_specloom.hangs.Hung"
Files = Mapping[Path, bytes]


@dataclass(frozen=True)
class PytestPlan:
    """Tests and files are named from `root`. A list holds files, tests, single cases, or "" for all."""

    root: str = "."
    only: Sequence[str] = ()
    left_out: Sequence[str] = ()
    # Run even where the project's settings deselect them.
    required: Sequence[str] = ()
    # These can't reach the change, so they run only while `quick_seconds` last.
    distant: Sequence[str] = ()
    quick_seconds: float = 0.0
    test_seconds: float = LONGEST_TEST
    # For these, the report says which `definitions` of `file` were called. Each has its first and last line.
    watched: Sequence[str] = ()
    file: str = ""
    definitions: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    target: str = ""
    # In place of `definitions`, for a change to several: in each file, the lines that count as the target.
    changed: Mapping[str, Sequence[tuple[int, int]]] = field(default_factory=dict)
    package: str = ""
    observe: str = ""
    # A test that passes `test_seconds` fails where it stands, and the run goes on.
    interrupts: bool = False
    # Once a case has failed, the other cases of its test are omitted.
    gives_up: bool = False
    # In place of the run: see `inside/trials.py`. They end after `quick_seconds`, or `enough_passes` if set.
    trials: Sequence[Mapping[str, object]] = ()
    cases: Sequence[tuple[str, float]] = ()
    enough_passes: int = 0
    checkpoints: Sequence[Checkpoint] = ()


@dataclass(frozen=True)
class Case:
    """One test with its parameters, or a file that couldn't be collected."""

    node: str
    outcome: Literal["passed", "failed", "skipped", "omitted", "unfinished"]
    message: str = ""
    seconds: float = 0.0
    called: Sequence[str] = ()
    cheated: bool = False
    # A trace, the text of the lines that ran, or the report of `inside/line_coverage.py`.
    observed: Any = ""
    # What it failed with, and which of the plan's definitions that passed through.
    raised: Raised | None = None
    stack: Sequence[str] = ()
    # It passed through any code of the plan's file, such as a helper that came with the target.
    raised_in_file: bool = False
    # It ran a child process, of whose exceptions nothing is known.
    ran_process: bool = False
    # With coverage, the exception's text and frames.
    error: Mapping[str, Any] | None = None
    reached: frozenset[Checkpoint] = frozenset()

    @property
    def test(self) -> str:
        return self.node.partition("[")[0] if "::" in self.node else self.node

    @property
    def file(self) -> str:
        return self.node.partition("::")[0]

    @property
    def names(self) -> set[str]:
        """By any of which a list may hold it."""
        return {self.node, self.test, self.file}

    def is_part_of(self, node: str) -> bool:
        """A file that couldn't be collected stands for each of its tests."""
        return node in (ALL_TESTS, *self.names) or self.node == node.partition("::")[0]

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("failed", "unfinished")

    @property
    def has_hung(self) -> bool:
        return self.outcome == "unfinished" or self.failed_with(HUNG)

    @property
    def stopped_at_stub(self) -> bool:
        return bool(self.raised and self.raised.stopped_at_stub)

    @property
    def errors(self) -> tuple[Raised, ...]:
        """What it failed with, and the causes of that."""
        return self.raised.chain if self.raised else ()

    def failed_with(self, *classes: type[BaseException] | str) -> bool:
        return bool(self.raised and self.raised.is_a(*classes))

    @property
    def as_failure(self) -> CheckResult:
        message = self.message or f"it was {self.outcome}"
        outcome = Outcome.WRONG if self.failed_with(*ASSERTIONS) else Outcome.RAISED
        if self.failed_with(HUNG):
            outcome, message = Outcome.TIMEOUT, "it didn't finish in time"
        seen = self.observed
        observed: dict[str, Any] = {"trace": seen} if isinstance(seen, str) else {"called": tuple(seen)}
        return CheckResult(outcome, self.node, got=message, raised=self.raised, **observed)


@dataclass(frozen=True)
class Report:
    cases: Mapping[str, Case] = field(default_factory=dict)
    # Why the report is not complete.
    fault: str = ""
    status: int | None = None
    # The end of what pytest printed.
    output: str = ""
    # Where pytest finds the plan's package.
    origins: Sequence[str] = ()
    is_lent: bool = False
    recorded: Sequence[str] = ()
    seconds: float = 0.0
    flaky: Sequence[str] = ()
    # What stopped pytest itself, as in a `conftest.py`.
    raised: Raised | None = None
    error: Mapping[str, Any] | None = None
    # For each trial that there was time for, how many cases it passed.
    tried: Sequence[int] = ()
    reached_on_import: frozenset[Checkpoint] = frozenset()

    @property
    def reached(self) -> set[Checkpoint]:
        """The checkpoints that imports and passing tests went through."""
        reached = set(self.reached_on_import)
        for case in self.cases.values():
            # A module is imported once, by whichever test is first.
            reached.update(place for place in case.reached if case.outcome == "passed" or not place.line)
        return reached

    @property
    def lacks_pytest(self) -> bool:
        """Ours is too new for the interpreter."""
        return self.is_lent and self.status == TESTS_FAILED and bool(self.fault) and not self.cases

    @property
    def last_words(self) -> str:
        lines = [" ".join(line.strip("=!_^~ ").split()) for line in self.output.splitlines()]
        return "; ".join(list(filter(None, lines))[-3:])[-400:]


@dataclass(frozen=True)
class Runner:
    sandbox: SandboxPool
    place: Place
    # For PYTHONPATH, where the project isn't installed.
    import_from: tuple[str, ...] = ()
    # Added to every run on the changed files, and filled with those that passing tests went through.
    checkpoints: Sequence[Checkpoint] = ()
    changed: Files | None = None
    reached: set[Checkpoint] = field(default_factory=set)

    def run(
        self,
        files: Files,
        plan: PytestPlan,
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        seconds: float = LONGEST_RUN,
    ) -> Report:
        """In the folder `plan.root` leads back from."""
        if self.changed and self.changed.items() <= files.items():
            plain = replace(self, changed=None)
            report = plain.run(
                files, replace(plan, checkpoints=self.checkpoints), arguments, environment, seconds
            )
            self.reached.update(report.reached)
            return report
        command = PytestCommand(
            (*OPTIONS, *arguments),
            json.dumps(plan, default=vars),
            seconds,
            tuple((environment or {}).items()),
            self.import_from,
            lendable_pytest(),
        )
        place, started = with_files(self.place, files), time.monotonic()
        (result,) = self.sandbox.run(Job("", (command,), seconds=LONGEST_RUN * 64, place=place))
        if not result.passed:
            return Report(fault=f"pytest was stopped: {result.detail}")
        try:
            return replace(_report(plan, *json.loads(result.output)), seconds=time.monotonic() - started)
        except (ValueError, TypeError, LookupError):
            return Report(fault="a test wrote over pytest's report")

    def run_past_crashes(
        self, files: Files, plan: PytestPlan, arguments: Sequence[str] = (), seconds: float = LONGEST_RUN
    ) -> Report:
        """A test that hangs or ends pytest costs only itself."""
        cases: dict[str, Case] = {}
        for _ in range(MOST_RESTARTS):
            done = [node for node in cases if "::" in node]
            report = self.run(
                files, replace(plan, left_out=[*plan.left_out, *done]), arguments, None, seconds
            )
            cases |= report.cases
            if seconds < LONGEST_RUN or not any(
                each.outcome == "unfinished" for each in report.cases.values()
            ):
                break
        return replace(report, cases=cases)

    def at(self, folder: Path) -> "Runner":
        return replace(self, place=replace(self.place, folder=str(folder)))


def with_files(place: Place, files: Files) -> Place:
    return replace(
        place, files=tuple((os.fspath(path), data.decode("latin-1")) for path, data in files.items())
    )


def as_argument(file: str) -> str:
    """pytest would take a name that begins with a hyphen for an option."""
    return os.path.join(".", file)


def _report(plan: PytestPlan, status: int | None, lines: Iterable[str], output: str) -> Report:
    events = [json.loads(line) for line in lines]
    kinds = [event.pop("event") for event in events]
    cases: dict[str, Case] = {}
    expected, origins, recorded, tried = set(), [], [], []
    raised = error = None
    on_import: set[Checkpoint] = set()
    for kind, event in zip(kinds, events, strict=True):
        node = event.get("node", "")
        event["reached"] = frozenset(plan.checkpoints[number] for number in event.get("reached", ()))
        if kind == "tried":
            tried.append(int(event["passed"]))
        elif kind == "started" and node:
            cases[node] = Case(node, "unfinished", "pytest ended in the middle of it")
        elif kind == "hung" and node:
            cases[node] = Case(node, "unfinished", "it didn't finish in time")
        elif kind == "ended":
            cases[node] = Case(**event | {"raised": read_raised(event.get("raised", ""))})
        elif kind == "stopped":
            raised, error = read_raised(event["raised"]), event["error"]
        elif kind == "collected":
            expected.update(event["nodes"])
            origins = event["origins"]
            on_import |= event["reached"]
        elif kind == "finished":
            recorded += event["recorded"]
    report = Report(cases, "", status, output, origins, "lent" in kinds, recorded)
    report = replace(report, raised=raised, error=error, tried=tried, reached_on_import=frozenset(on_import))
    if status is None:
        return replace(report, fault="pytest didn't finish in time")
    if status not in (PASSED, TESTS_FAILED, NO_TESTS) or not {"collected", "finished"} <= {*kinds}:
        return replace(
            report, fault=f"pytest ended with status {status} and no full report ({report.last_words})"
        )
    if missing := sorted(expected - cases.keys()):
        return replace(report, fault=f"pytest never ran {missing[0]}")
    return report
