"""The project's own tests after a change: their objections, or what may be said of them if they have none."""

from collections.abc import Collection, Sequence
from functools import partial

from specloom.core.checks import CheckResult, Outcome
from specloom.core.wording import counted, listed
from specloom.project.checking.comparison import Comparison, status_objections, unconfirmed
from specloom.project.checking.flaky import past_flakiness
from specloom.project.checking.regression import ProjectSuite
from specloom.project.pytest_runner import Files, Report, Runner

MOST_FLAKY = 5
NO_PYTEST = unconfirmed(
    "the project's interpreter has no pytest, and is too old for specloom's. Install pytest there"
)


def suite_after(
    runner: Runner,
    comparison: Comparison,
    suite: ProjectSuite,
    files: Files,
    required: Collection[str],
    watched: Sequence[str] = (),
) -> tuple[Report, list[CheckResult]]:
    def objections(after: Report) -> list[CheckResult]:
        collected = {name for case in after.cases.values() for name in case.names}
        found = comparison.objections(suite.before, after, collected.intersection(required))
        return found + status_objections(suite.before, after)

    run = partial(suite.run, runner, comparison.subject, files, required)
    found = objections(after := run(watched))
    if 0 < len(found) <= MOST_FLAKY and all(each.test in after.cases for each in found):
        failed = [after.cases[each.test] for each in found]
        after = past_flakiness(run, after, failed, watched, comparison.subject.name)
    return after, objections(after)


def summary_of(
    comparison: Comparison,
    before: Sequence[Report],
    after: Sequence[Report],
    examples: set[str],
    generated: Sequence[str],
    guarded: str,
) -> CheckResult:
    """Of all tests but `examples` and the `generated` files. `guarded` names the changed old files."""
    cases = {node: case for report in (*before, *after) for node, case in report.cases.items()}
    ran = {node: case for report in after for node, case in report.cases.items()}
    # A file that couldn't be collected before may have been now.
    read = {case.file for case in ran.values() if case.file != case.node}
    left = {node: case for node, case in cases.items() if not examples & case.names and node not in read}
    count = sum(
        case.outcome == "passed" and case.file not in generated for node, case in ran.items() if node in left
    )
    notes = comparison.notes(left)
    notes += [f"Not checked: the project's tests, since {report.fault}." for report in after if report.fault]
    if flaky := [test for report in after for test in report.flaky]:
        notes.append(f"Flaky, and passed in another run: {listed(flaky)}.")
    if not count and guarded:
        notes.append(f"No other test of the project guards {guarded} against this change.")
    others = f"{counted(count, 'other test')} of the project" if count else ""
    return CheckResult(Outcome.PASSED, got=others, output="\n".join(notes))
