"""Many small edits of a project, each tried on a few of its tests in one run of pytest."""

import json
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.checks import CheckResult, Outcome, Trials
from specloom.project.footprint import Footprint
from specloom.project.pytest_runner import Files, Runner, as_argument


def run_trials(
    trials: Trials,
    seconds: float,
    runner: Runner,
    subject: Footprint,
    files: Files,
    arguments: Sequence[str] = (),
) -> CheckResult:
    """With no `arguments`, pytest is given the files of the cases."""
    plan = replace(
        subject.plan_for(files),
        left_out=[],
        interrupts=False,
        trials=[{**vars(each), "cases": []} for each in trials.edits],
        cases=trials.cases,
        quick_seconds=seconds,
        enough_passes=trials.enough_passes,
    )
    named = sorted({as_argument(node.partition("::")[0]) for node, _ in trials.cases})
    report = runner.run(files, plan, arguments or named)
    return CheckResult(Outcome.PASSED, output=json.dumps(report.tried), cpu_seconds=report.seconds)
