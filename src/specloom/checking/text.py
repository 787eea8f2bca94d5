"""Running examples on code that is in no file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from specloom.core.candidate import Candidate
from specloom.core.checks import FinalRun, Outcome
from specloom.core.draft import Draft
from specloom.core.errors import InputError
from specloom.core.finding import Finding, Source
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.task import Task
from specloom.evidence.functions import functions_for
from specloom.evidence.gathering import Evidence
from specloom.evidence.hard_coded import is_hard_coded
from specloom.evidence.verdict import verdict
from specloom.project.opening import alone
from specloom.python.codebase import NO_FILES
from specloom.python.syntax import names_defined, parse_or_error
from specloom.spec.jobs import job_for
from specloom.spec.requirement import cleaned, names_called, readable, with_examples
from specloom.system.settings import Settings


def check_text(code: str, examples: Sequence[str], settings: Settings) -> dict[str, Any]:
    with readable(), ExitStack() as stack:
        if isinstance(fault := parse_or_error(code := cleaned(code)), SyntaxError):
            raise InputError(f"The code doesn't parse: {fault}.")
        if not (names := [name for name in names_called(examples) if name in names_defined(code)]):
            raise InputError("Give at least one example that calls a function or class of the code.")
        tasks = [
            with_examples(
                Task(
                    "",
                    name=next((name for name in names_called([each]) if name in names), names[0]),
                    preamble=code,
                ),
                [each],
            )
            for each in examples
        ]
        task = replace(
            tasks[0], preamble="", examples=tuple(each for task in tasks for each in task.examples)
        )
        workspace, job = alone(task, settings, stack), job_for(task, code)
        results = workspace.sandbox.run(job)
        findings = [Finding.of(Source.EXAMPLE, each) for each in results]
        if all(each.passed for each in findings):
            (final,) = workspace.sandbox.run(replace(job, checks=(FinalRun(job.checks),)))
            findings.append(Finding.of(Source.FINAL_RUN, final))
            run = workspace.sandbox.run
            functions = functions_for(task, NO_FILES.with_patch(Patch.alone(code)), LONE_FILE, run)
            if is_hard_coded(code, task, run, next(map(Evidence, functions), None)):
                findings.append(Finding(Source.HARD_CODING, Outcome.WRONG))
    passed = sum(result.passed for result in results)
    rows = [
        {
            "text": example.text,
            "passed": result.passed,
            "outcome": result.outcome,
            "detail": replace(result, test="").detail,
        }
        for example, result in zip(task.examples, results, strict=True)
    ]
    candidate = Candidate(Patch.alone(code), code, code, tuple(findings))
    status, reason = verdict(Draft(task, candidates=(candidate,)))
    return {
        "status": status,
        "reason": reason,
        "examples": {"passed": passed, "total": len(rows), "results": rows},
        "isolation": workspace.isolation,
    }
