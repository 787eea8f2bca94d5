"""Running a program on the examples that its task shows."""

from collections.abc import Sequence
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.checks import Check, CheckResult, Doctest, Evaluate, FinalRun, Job, Outcome, Statements
from specloom.core.draft import Candidate, Draft
from specloom.core.task import Task
from specloom.python.syntax import BUILTINS, parse_or_error
from specloom.python.tidy import assemble
from specloom.replies.extract import Extracted, extract, main_name
from specloom.replies.steps import step_prompt
from specloom.runtime.context import Context
from specloom.spec.example_names import origins_of_names

FAULTS = {
    Outcome.EMPTY: "the reply held no code",
    Outcome.TRUNCATED: advice("the reply was cut off at the output cap; {max_output} raises it"),
}


def job_for(task: Task, code: str, calls: Sequence[Evaluate] = ()) -> Job:
    """The task's examples, or else `calls`."""
    return job_of(task, code, calls or [example.check for example in task.examples])


def job_of(task: Task, code: str, checks: Sequence[Check]) -> Job:
    sources = [
        f"{each.setup}\n{each.expression}" if isinstance(each, Evaluate) else each.source
        for each in checks
        if isinstance(each, Evaluate | Statements | Doctest)
    ]
    imports, taken = origins_of_names(task, sources)
    named = [task.owner or task.name, *BUILTINS.intersection(taken)]
    return Job(code, tuple(checks), tuple(sorted(set(filter(None, named)))), helpers="\n".join(imports))


def verify(extracted: Extracted, task: Task, context: Context) -> Candidate:
    added = extracted.code
    code = (
        step_prompt(task.preamble, task.requirement) + added
        if task.kind == "step"
        else assemble(task.preamble, added)
    )
    if fault := extracted.fault:
        error = parse_or_error(added)
        cause = extracted.cause or FAULTS.get(fault) or (str(error) if isinstance(error, SyntaxError) else "")
        return Candidate(code, added, flaw=CheckResult(fault, got=cause))
    candidate = Candidate(code, added, omissions=extracted.omissions)
    if task.examples:
        return _run(candidate, task, context)
    if task.kind != "function":
        return candidate
    # With no example, all that can be checked is that the code loads and has the name.
    name = task.owner or task.name or main_name(added)
    (loaded,) = context.run(Job(code, (Statements(name),), entry_points=(name,)), "load")
    return _run(candidate, task, context) if loaded.passed else replace(candidate, flaw=loaded)


def _run(candidate: Candidate, task: Task, context: Context) -> Candidate:
    results = context.run(job_for(task, candidate.code)) if task.examples else ()
    candidate = replace(candidate, results=results, broken=None, final=None)
    if task.guards and all(result.passed for result in results):
        job = job_for(task, candidate.code)
        return candidate.with_final(context.run(replace(job, checks=(FinalRun(job.checks),)), "final")[0])
    return candidate


def offer(reply: str, draft: Draft, context: Context) -> Draft:
    """Take the code out of a reply, run it on the task's examples, and add it to the draft's candidates."""
    return draft.with_candidate(verify(extract(reply, draft.task), draft.task, context))


def recheck(draft: Draft, context: Context) -> Draft:
    """Results as the sandbox gives them, whatever a strategy claimed. Nothing runs twice."""
    checked = (each if each.flaw else _run(each, draft.task, context) for each in draft.candidates)
    return replace(draft, candidates=tuple(checked))
