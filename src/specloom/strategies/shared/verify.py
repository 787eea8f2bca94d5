"""Running a program on the examples that its task shows."""

from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import Check, CheckResult, FinalRun, Job, Outcome, Statements
from specloom.core.draft import Draft
from specloom.core.finding import CLAIMS, Finding, Source
from specloom.core.patch import Patch
from specloom.core.task import Example, Task
from specloom.evidence.claims import claim_findings
from specloom.python.syntax import parse_or_error
from specloom.replies.extract import Extracted, extract, main_name, program_of
from specloom.runtime.context import Context
from specloom.spec.answers import example_from
from specloom.spec.jobs import job_for

FAULTS = {
    Outcome.EMPTY: "the reply held no code",
    Outcome.TRUNCATED: advice("the reply was cut off at the output cap; {max_output} raises it"),
}


def verify(extracted: Extracted, task: Task, context: Context, reply: str) -> Candidate:
    """`reply` is the journal's key for the reply that the code was taken from."""
    added, code = extracted.code, program_of(task, extracted.code)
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


def with_learnt(task: Task, context: Context) -> Task:
    """With the user's answers, and the counterexamples so far, as further examples."""
    answers = [example_from(choice, answer) for choice, answer in context.choices if answer]
    learnt = [
        each for each in dict.fromkeys([*answers, *context.counterexamples]) if each not in task.examples
    ]
    return replace(task, examples=(*task.examples, *learnt))


def caught_up(draft: Draft, context: Context) -> Draft:
    """The same draft, unless a counterexample has been found since."""
    learnt = [each for each in context.counterexamples if each not in draft.task.examples]
    task = replace(draft.task, examples=(*draft.task.examples, *learnt))
    return recheck(replace(draft, task=task), context) if learnt else draft


def checked(candidate: Candidate, task: Task, context: Context) -> Candidate:
    """On the examples, then the claims, then in the final run, for as long as it passes."""
    job = job_for(task, candidate.code)
    examples = context.run(job, "check", candidate) if task.examples else ()
    candidate = candidate.with_findings(Source.EXAMPLE, map(_finding_on, task.examples, examples))
    passes = all(each.passed for each in examples)
    claims = claim_findings(candidate, task, context) if passes and task.has_claims else []
    for source in CLAIMS:
        candidate = candidate.with_findings(source, [each for each in claims if each.source is source])
    if broken := candidate.broken_claim:
        context.counterexamples.update(dict.fromkeys(broken.examples))
    job = replace(job, checks=(FinalRun(checks_to_deliver(candidate, task)),))
    final = context.run(job, "final", candidate) if task.has_final_run and passes and not broken else ()
    return candidate.with_findings(Source.FINAL_RUN, [Finding.of(Source.FINAL_RUN, each) for each in final])


def _finding_on(example: Example, result: CheckResult) -> Finding:
    finding = Finding.of(Source.EXAMPLE, result)
    # The user never typed its set-up, and can't read the failing line without it.
    is_generated = example.origin in ("property", "reference") and finding.test
    return replace(finding, test=example.text.replace("\n", "; ")) if is_generated else finding


def checks_to_deliver(candidate: Candidate, task: Task) -> tuple[Check, ...]:
    given = [each.check for each in task.examples]
    return (*given, *(each.check for each in candidate.kept_examples if each.check not in given))
