"""Noticing evidence that the old code satisfies too, and that so says nothing of a change."""

from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.checks import Pytest
from specloom.core.task import Task
from specloom.evidence.claims import claim_findings
from specloom.evidence.same_behaviour import OLD_CODE
from specloom.runtime.context import Context
from specloom.spec.jobs import job_for


def old_code_notes(task: Task, context: Context) -> list[str]:
    """For a task whose tests, if it has any, are known to pass on the old code."""
    if task.same_behaviour or not (task.examples or task.properties):
        return []
    typed = replace(
        task, examples=tuple(each for each in task.examples if not isinstance(each.check, Pytest))
    )
    results = context.run(job_for(typed, ""), "check", OLD_CODE) if typed.examples else ()
    if not all(each.passed for each in results):
        return []
    if not all(each.passed for each in claim_findings(OLD_CODE, typed, context)):
        return []
    return [
        "The old code passes these checks too, so they don't show that the change does what you asked."
        + advice(" Give {examples} a call that fails on it, or use {same_behaviour} for a refactoring.")
    ]
