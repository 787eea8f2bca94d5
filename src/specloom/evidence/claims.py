"""Trying a candidate on what is claimed of every input: properties, a reference, or the old behaviour."""

import ast
from collections import defaultdict
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.errors import InputError
from specloom.core.finding import Finding, Source
from specloom.core.task import Task
from specloom.evidence.functions import function_changed, function_named, functions_written
from specloom.evidence.gathering import Evidence, worth_keeping
from specloom.evidence.same_behaviour import behaviour_findings
from specloom.evidence.trial import Trial
from specloom.evidence.under_test import UnderTest
from specloom.python.codebase import Codebase
from specloom.python.members import touched
from specloom.python.syntax import Function, mentioned, module_of
from specloom.runtime.context import Context
from specloom.spec.examples.parser import source_of
from specloom.spec.properties import names_used


def claim_findings(candidate: Candidate, task: Task, context: Context) -> list[Finding]:
    """For a candidate that passes its examples."""
    try:
        findings = [
            each for function in claimed_functions(candidate, task, context) for each in _tried(function)
        ]
    except InputError as error:
        # It was usable before the model wrote, so the code doesn't fit it.
        return [
            Finding(
                Source.PROPERTY, Outcome.WRONG, got=str(error).rstrip("."), claim=", ".join(task.properties)
            )
        ]
    is_due = task.same_behaviour and not any(each.is_against for each in findings)
    return findings + (behaviour_findings(candidate, task, context) if is_due else [])


def claimed_functions(candidate: Candidate, task: Task, context: Context) -> list[UnderTest]:
    """Each with the properties and the reference that are about it."""
    if task.kind != "change":
        if (
            not (functions := functions_written(candidate, task, context))
            or functions[0].task.name != task.name
        ):
            raise InputError(f"The code must define {task.name} with `def`")
        return functions
    codebase, about = context.codebase_with(candidate.patch), defaultdict(list)
    for typed, names in zip(task.properties, names_used(task.properties), strict=True):
        if not (member := function_named(names, codebase, list(codebase.changed))):
            raise InputError(f"The property {typed!r} calls no function of the project")
        about[member].append(typed)
    changed = {member: function_changed(member, candidate, task, context) for member in about}
    return [
        replace(each, task=replace(each.task, properties=tuple(about[member])))
        for member, each in changed.items()
    ]


def _tried(function: UnderTest) -> list[Finding]:
    evidence = Evidence(function)
    is_sound = not any(each.counterexample for each in evidence.trials)
    tells = evidence.coverage(function.task.examples).tells if is_sound else {}
    return [
        _for_later_tries(each, function.codebase).finding(function.member.name, worth_keeping(each, tells))
        for each in evidence.trials
    ]


def _for_later_tries(trial: Trial, codebase: Codebase) -> Trial:
    """A counterexample can't bind them if it builds a class whose fields are this try's own choice."""
    members = (each for path in codebase.changed if path.endswith(".py") for each in touched(codebase, path))
    fields = (each for each in members if each.own_name == "__init__" or not isinstance(each.node, Function))
    classes = {
        node.name for each in fields for node in (*each.owners, each.node) if isinstance(node, ast.ClassDef)
    }
    is_own = trial.failing and classes & mentioned(module_of(source_of(trial.failing)))
    return replace(trial, failing=None) if is_own else trial
