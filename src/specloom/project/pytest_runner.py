"""Running the user's own pytest in the sandbox, and reading what our plug-in reports."""

import base64
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from specloom.core.checks import Checkpoint, CheckResult, Job, Outcome, Place, PytestCommand
from specloom.core.diagnosis import Error, Frame, LineEdit
from specloom.core.raised import Raised
from specloom.core.typed_results import read_raised
from specloom.project.interpreters.sandbox_pools import lendable_pytest
from specloom.sandbox.inside.node_ids import names_of, without_parameters
from specloom.sandbox.pool import SandboxPool
from specloom.system.listening import listening_ports

# Added to the project's own. They change how much is run and printed, never a test's result.
OPTIONS = ("-q", "--tb=native", "--color=no", "--maxfail=0", "--continue-on-collection-errors")
PASSED, TESTS_FAILED, USAGE_ERROR, NO_TESTS = 0, 1, 4, 5
LONGEST_RUN, LONGEST_TEST = 3600.0, 60.0
MOST_RESTARTS = 5
# How a test says that a result is wrong. pytest gives its `Failed` no module.
ASSERTIONS = (AssertionError, "Failed", "doctest.DocTestFailure")
# In place of a test, where pytest could load none.
ALL_TESTS = "."
HUNG, TOO_SLOW = "_specloom.hangs.Hung", "it didn't finish in time"
# The name of every span that is part of the change.
THE_CHANGE = "the change"
# What is laid over the copy, by real path. None deletes a file.
Files = Mapping[Path, bytes | None]


@dataclass(frozen=True)
class Span:
    """The lines of a definition that a report should say a test has run."""

    name: str
    file: str
    first: int
    last: int


@dataclass(frozen=True)
class PytestPlan:
    """What our plug-in does in one run. Tests and files are named from `root`.

    A list of tests may hold folders, files, classes, tests and single cases, or "" for all.
    """

    root: str = "."
    only: Sequence[str] = ()
    left_out: Sequence[str] = ()
    # Run even where the project's settings deselect them. The others that they deselect may count as skipped.
    required: Sequence[str] = ()
    reports_deselected: bool = False
    # The seconds of each case that is known to pass, by its digest. These are reported, and not run.
    known: Mapping[str, float] = field(default_factory=dict)
    # Unless they are `near`, these can't reach the change, so they run only while `quick_seconds` last.
    distant: Sequence[str] = ()
    near: Sequence[str] = ()
    quick_seconds: float = 0.0

    test_seconds: float = LONGEST_TEST
    # A test that passes its limit fails where it stands, and the run goes on.
    interrupts: bool = False
    # Once a case has failed, the other cases of its test are omitted.
    gives_up: bool = False
    # Even where the project's settings ask for xdist.
    in_one_process: bool = False
    # The report lists the files that were imported, and pytest ends without freeing its memory.
    is_graded: bool = False

    # The report says where pytest finds this package.
    package: str = ""
    spans: Sequence[Span] = ()
    checkpoints: Sequence[Checkpoint] = ()
    # For these tests, it says whether code of the spans gave an object that agrees with anything.
    watched: Sequence[str] = ()
    # A `Job`'s kind of observation.
    observe: str = ""
    observed_file: str = ""

    # Those of these that fail are traced afterwards, and with `repeats` run again: see `inside/examiner.py`.
    examined: Sequence[str] = ()
    repeats: bool = False
    # Cases that are examined even if they pass in this run.
    failed_elsewhere: Sequence[str] = ()

    # In place of the run: see `inside/trial_runner.py`. They end after `quick_seconds`, or `enough_passes`.
    trials: Sequence[LineEdit] = ()
    cases: Sequence[tuple[str, float]] = ()
    enough_passes: int = 0
    # With this, each of the `cases` has the trials of these numbers to itself, until it catches one.
    trials_by_test: Mapping[str, Sequence[int]] = field(default_factory=dict)

    # One side of a comparison of two versions: see `behaviour/plans.py`.
    comparison: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Missed:
    """What a run looked for in the sandbox, and didn't find."""

    # Only those on which this machine has a server.
    ports: tuple[int, ...] = ()
    variables: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Case:
    """One test with its parameters, or a file that couldn't be collected."""

    node: str
    outcome: Literal["passed", "failed", "skipped", "omitted", "unfinished"]
    message: str = ""
    seconds: float = 0.0
    # The plan's checkpoints that it went through, and the names of the spans whose functions it so called.
    reached: frozenset[Checkpoint] = frozenset()
    called: frozenset[str] = frozenset()
    cheated: bool = False
    # A trace, the text of the lines that ran, or the report of `inside/line_coverage.py`.
    observed: Any = ""
    # What it failed with, and the names of the spans that this passed through.
    raised: Raised | None = None
    stack: Sequence[str] = ()
    # It passed through any code of the spans' files.
    raised_in_file: bool = False
    # It ran a child process, of whose exceptions nothing is known.
    ran_process: bool = False
    # For a file, and in a run that examines its failures: the exception's text and frames.
    error: Error | None = None
    # That of its whole run, since an import or a shared fixture happens only once for all its tests.
    missed: Missed = field(default_factory=Missed)

    @property
    def test(self) -> str:
        return without_parameters(self.node)

    @property
    def file(self) -> str:
        return self.node.partition("::")[0]

    @property
    def is_file(self) -> bool:
        return "::" not in self.node

    @property
    def names(self) -> set[str]:
        """Every name by which a list may hold it."""
        return set(names_of(self.node))

    def is_part_of(self, node: str) -> bool:
        """Whether `node` covers it. A file that couldn't be collected stands for each of its tests."""
        return node in (ALL_TESTS, *names_of(self.node)) or self.node == node.partition("::")[0]

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("failed", "unfinished")

    @property
    def ran_change(self) -> bool:
        return THE_CHANGE in self.called or THE_CHANGE in self.stack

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
            outcome = Outcome.TIMEOUT
        result = CheckResult(outcome, self.node, got=message, raised=self.raised)
        if isinstance(self.observed, str):
            return replace(result, trace=self.observed)
        return replace(result, called=tuple(self.observed))


@dataclass(frozen=True)
class Report:
    """What one run of pytest showed."""

    cases: Mapping[str, Case] = field(default_factory=dict)
    # Why the report is not complete.
    fault: str = ""
    status: int | None = None
    # The end of what pytest printed.
    output: str = ""
    seconds: float = 0.0
    # Where pytest finds the plan's package.
    origins: Sequence[str] = ()
    # The interpreter has no pytest, so ours ran.
    is_lent: bool = False
    # Some of the cases that passed were known to, and didn't run.
    is_remembered: bool = False
    # What stopped pytest itself, as in a `conftest.py`.
    raised: Raised | None = None
    error: Error | None = None
    reached_on_import: frozenset[Checkpoint] = frozenset()
    missed: Missed = field(default_factory=Missed)
    # The tests that failed in this run and passed in another.
    flaky: Sequence[str] = ()
    recorded: Sequence[str] = ()
    # For a plan that `is_graded`: the files of the project that Python imported as they are.
    imported: Sequence[str] = ()
    # The JSON from `inside/survey_in_pytest.py`.
    surveyed: str = ""
    # What one side of a comparison reported.
    messages: Sequence[Any] = ()
    # For each trial that there was time for, how many cases it passed.
    trial_passes: Sequence[int] = ()
    # From the examiner: cases with the lines that they run, whether each passed in each repeat alone, and
    # whether it passed in a second run of the suite.
    traced: Mapping[str, Case] = field(default_factory=dict)
    repeats: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    replays: Mapping[str, bool] = field(default_factory=dict)

    @property
    def failing(self) -> list[Case]:
        return [case for case in self.cases.values() if case.is_bad]

    @property
    def passing(self) -> list[Case]:
        return [case for case in self.cases.values() if case.outcome == "passed"]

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
        """Whether the interpreter has none, and ours is too new for it."""
        return self.is_lent and self.status == TESTS_FAILED and bool(self.fault) and not self.cases

    @property
    def last_words(self) -> str:
        lines = [" ".join(line.strip("=!_^~ ").split()) for line in self.output.splitlines()]
        return "; ".join(list(filter(None, lines))[-3:])[-400:]

    def with_only(self, cases: Iterable[Case]) -> "Report":
        return replace(self, cases={case.node: case for case in cases})


@dataclass(frozen=True)
class Runner:
    """Starts pytest in a fresh copy of the project, with some files put in."""

    sandbox: SandboxPool
    place: Place
    # For PYTHONPATH, where the project isn't installed.
    import_from: tuple[str, ...] = ()
    # Is given the bytecode that a run compiled, by its path, for later runs. Never set it for a model's code.
    keep_bytecode: Callable[[Path, bytes], None] | None = None

    def run(
        self,
        files: Files,
        plan: PytestPlan,
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        seconds: float = LONGEST_RUN,
    ) -> Report:
        command = PytestCommand(
            (*OPTIONS, *arguments),
            json.dumps({**vars(plan), "is_selection": bool(arguments)}, default=vars),
            seconds,
            tuple((environment or {}).items()),
            self.import_from,
            lendable_pytest(),
            returns_bytecode=bool(self.keep_bytecode),
        )
        place, started = with_files(self.place, files), time.monotonic()
        (result,) = self.sandbox.run(Job("", (command,), seconds=LONGEST_RUN * 64, place=place))
        if not result.passed:
            return Report(fault=f"pytest was stopped: {result.detail}")
        try:
            run = json.loads(result.output)
            for path, data in run["bytecode"].items():
                if self.keep_bytecode:
                    self.keep_bytecode(
                        Path(os.path.normpath(Path(place.folder, path))), base64.b64decode(data)
                    )
            report = _read_report(plan, run["status"], run["lines"], run["output"])
            report = _with_missed_ports(report, run["refused_ports"])
            return replace(report, seconds=time.monotonic() - started)
        except (ValueError, TypeError, LookupError):
            return Report(fault="a test wrote over pytest's report")

    def run_past_crashes(
        self,
        files: Files,
        plan: PytestPlan,
        arguments: Sequence[str] = (),
        seconds: float = LONGEST_RUN,
        environment: Mapping[str, str] | None = None,
    ) -> Report:
        """Run pytest, and start it again after a test that hangs or ends it, which then costs only itself."""
        cases: dict[str, Case] = {}
        messages: list[Any] = []
        is_remembered = False
        for _ in range(MOST_RESTARTS):
            done = [case.node for case in cases.values() if not case.is_file]
            report = self.run(
                files, replace(plan, left_out=[*plan.left_out, *done]), arguments, environment, seconds
            )
            cases |= report.cases
            messages += report.messages
            is_remembered |= report.is_remembered
            has_crashed = any(case.outcome == "unfinished" for case in report.cases.values())
            if seconds < LONGEST_RUN or not has_crashed:
                break
        return replace(report, cases=cases, is_remembered=is_remembered, messages=messages)

    def at(self, folder: Path) -> "Runner":
        """The same, but started in another folder. A plan's `root` must then lead back from there."""
        return replace(self, place=replace(self.place, folder=str(folder)))


def with_files(place: Place, files: Files) -> Place:
    return replace(place, files=as_texts(files))


def as_texts(files: Files) -> tuple[tuple[str, str | None], ...]:
    """Spell the files as a `Place` holds them."""
    return tuple(
        (os.fspath(path), None if data is None else data.decode("latin-1")) for path, data in files.items()
    )


def as_argument(file: str) -> str:
    """Spell a path for pytest's command line, where one that begins with a hyphen would be an option."""
    return os.path.join(".", file)


def files_of_tests(nodes: Iterable[str]) -> list[str]:
    """pytest's arguments for the files that hold these tests."""
    return sorted({as_argument(node.partition("::")[0]) for node in nodes})


def read_error(fields: Mapping[str, Any] | None) -> Error | None:
    """Read what `error_report` in `inside/line_coverage.py` wrote."""
    return Error(fields["text"], tuple(Frame(**frame) for frame in fields["frames"])) if fields else None


def _read_report(plan: PytestPlan, status: int | None, lines: Iterable[str], output: str) -> Report:
    report = Report(status=status, output=output)
    cases: dict[str, Case] = {}
    traced: dict[str, Case] = {}
    repeats: dict[str, list[bool]] = {}
    replays: dict[str, bool] = {}
    kinds, expected, recorded, trial_passes, messages = set(), set(), [], [], []
    for line in lines:
        event = json.loads(line)
        kind, node = event.pop("event"), event.get("node", "")
        kinds.add(kind)
        if kind == "started" and node:
            cases[node] = Case(node, "unfinished", "pytest ended in the middle of it")
        elif kind == "ended":
            cases[node] = _read_case(plan, event)
        elif kind == "hung" and node:
            cases[node] = Case(node, "unfinished", TOO_SLOW)
        elif kind == "known":
            cases |= {name: Case(name, "passed", seconds=took) for name, took in event["seconds"].items()}
            report = replace(report, is_remembered=bool(event["seconds"]))
        elif kind == "traced":
            traced[node] = _read_case(plan, event)
        elif kind == "repeated":
            repeats.setdefault(node, []).append(event["outcome"] == "passed")
        elif kind == "replayed":
            replays[node] = event["outcome"] == "passed"
        elif kind == "calls":
            messages.append(event["message"])
        elif kind == "tried":
            trial_passes.append(int(event["passed"]))
        elif kind == "surveyed":
            report = replace(report, surveyed=str(event["answer"]))
        elif kind == "stopped":
            report = replace(report, raised=read_raised(event["raised"]), error=read_error(event["error"]))
        elif kind == "collected":
            expected.update(event["nodes"])
            on_import = report.reached_on_import.union(plan.checkpoints[index] for index in event["reached"])
            report = replace(report, origins=event["origins"], reached_on_import=on_import)
        elif kind == "unset":
            report = replace(report, missed=Missed(variables=report.missed.variables.union(event["names"])))
        elif kind == "finished":
            recorded += event["recorded"]
        elif kind == "imported":
            report = replace(report, imported=[*report.imported, *map(str, event["files"])])

    report = replace(
        report, cases=cases, is_lent="lent" in kinds, recorded=recorded, trial_passes=trial_passes
    )
    report = replace(report, traced=traced, repeats=repeats, replays=replays, messages=messages)
    if status is None:
        return replace(report, fault="pytest didn't finish in time")
    if status not in (PASSED, TESTS_FAILED, NO_TESTS) or not {"collected", "finished"} <= kinds:
        fault = f"pytest ended with status {status} and no full report ({report.last_words})"
        return replace(report, fault=fault)
    missing = expected - cases.keys()
    return replace(report, fault=f"pytest never ran {min(missing)}") if missing else report


def _with_missed_ports(report: Report, refused: Sequence[int]) -> Report:
    """Add the ports, and give all that the run missed to each case that didn't pass."""
    ports = sorted(listening_ports().intersection(refused)) if refused else []
    missed = replace(report.missed, ports=tuple(ports))
    cases = {
        node: case if case.outcome == "passed" else replace(case, missed=missed)
        for node, case in report.cases.items()
    }
    return replace(report, cases=cases, missed=missed)


def _read_case(plan: PytestPlan, fields: dict[str, Any]) -> Case:
    if "reached" in fields:
        fields["reached"] = frozenset(plan.checkpoints[index] for index in fields["reached"])
        entries = [place for place in fields["reached"] if place.is_function_entry]
        fields["called"] = frozenset(
            span.name
            for span in plan.spans
            if any(place.file == span.file and span.first <= place.line <= span.last for place in entries)
        )
    if "raised" in fields:
        fields.update(raised=read_raised(fields["raised"]), error=read_error(fields.get("error")))
    case = Case(**fields)
    return replace(case, message=TOO_SLOW) if case.failed_with(HUNG) else case
