"""Running a program on the examples that its task shows."""

from collections.abc import Sequence
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import Check, Doctest, Evaluate, FinalRun, Job, Outcome, Statements
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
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


def verify(extracted: Extracted, task: Task, context: Context, reply: str) -> Candidate:
    """`reply` is the journal's key for the reply that the code was taken from."""
    added = extracted.code
    code = (
        step_prompt(task.preamble, task.requirement) + added
        if task.kind == "step"
        else assemble(task.preamble, added)
    )
    if fault := extracted.fault:
        error = parse_or_error(added)
        cause = extracted.cause or FAULTS.get(fault) or (str(error) if isinstance(error, SyntaxError) else "")
        return Candidate(Patch(), code, added, (Finding(Source.REPLY, fault, got=cause),), reply)
    omissions = tuple(each.finding for each in extracted.omissions)
    candidate = Candidate(context.patch_for(code), code, added, omissions, reply)
    if task.examples:
        return checked(candidate, task, context)
    if task.kind != "function":
        return candidate
    # With no example, all that can be checked is that the code loads and has the name.
    name = task.owner or task.name or main_name(added)
    (loaded,) = context.run(Job(code, (Statements(name),), entry_points=(name,)), "load", candidate)
    if loaded.passed:
        return checked(candidate, task, context)
    return candidate.with_findings(Source.REPLY, [Finding.of(Source.REPLY, loaded)])


def offer(reply: str, draft: Draft, context: Context) -> Draft:
    """Take the code out of a reply, run it on the task's examples, and add it to the draft's candidates."""
    extracted = extract(reply, draft.task)
    return draft.with_candidate(verify(extracted, draft.task, context, context.key_of_reply(reply)))


def recheck(draft: Draft, context: Context) -> Draft:
    """Patches and findings as the sandbox gives them, whatever a strategy claimed. Nothing runs twice."""

    def again(candidate: Candidate) -> Candidate:
        # A change is its patch, and only specloom's own stages make one.
        patch = candidate.patch if draft.task.kind == "change" else context.patch_for(candidate.code)
        return checked(replace(candidate, patch=patch), draft.task, context)

    return replace(draft, candidates=tuple(each if each.flaw else again(each) for each in draft.candidates))


def checked(candidate: Candidate, task: Task, context: Context) -> Candidate:
    job = job_for(task, candidate.code)
    examples = context.run(job, "check", candidate) if task.examples else ()
    is_due = task.has_final_run and all(each.passed for each in examples)
    final = context.run(replace(job, checks=(FinalRun(job.checks),)), "final", candidate) if is_due else ()
    for source, results in ((Source.EXAMPLE, examples), (Source.FINAL_RUN, final)):
        candidate = candidate.with_findings(source, [Finding.of(source, each) for each in results])
    return candidate
