"""From a reply to a checked candidate: apply it, and run the examples, the claims and the final run."""

from collections.abc import Iterable
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import Check, CheckResult, FinalRun, Job, Outcome, Reach, Statements
from specloom.core.draft import Draft
from specloom.core.finding import CLAIMS, Finding, Omission, Source
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.task import Example, Task
from specloom.core.wording import listed
from specloom.edits.applying import NoChangeError, read_reply
from specloom.edits.edits import UnusableReplyError
from specloom.edits.file_actions import find_stale_mentions
from specloom.evidence.claims import try_claims
from specloom.evidence.own_tests import check_own_tests
from specloom.python.codebase import Codebase
from specloom.python.syntax import parse_or_error
from specloom.replies.extract import Extracted, extract, main_name, program_of
from specloom.runtime.context import Context
from specloom.spec.answers import example_from
from specloom.spec.jobs import job_for
from specloom.strategies.changes.view import ChangeView, views_of

APPLIED = Finding(Source.APPLIED, Outcome.PASSED, got="the reply was applied")
FAULTS = {
    Outcome.EMPTY: "the reply held no code",
    Outcome.TRUNCATED: advice("the reply was cut off at the output cap; {max_output} raises it"),
}
MOST_NAMED = 10


def offer(reply: str, draft: Draft, context: Context) -> Draft:
    """Take the code out of a reply, run it on the task's examples, and add it to the draft's candidates."""
    key = context.key_of_reply(reply)
    if draft.task.kind == "change":
        unchecked = apply_change(reply, views_of(draft, context)[0], draft, key)
        return draft.with_candidate(check_change(unchecked, draft, context))
    return draft.with_candidate(verify(extract(reply, draft.task), draft.task, context, key))


def verify(extracted: Extracted, task: Task, context: Context, reply: str) -> Candidate:
    """Make a checked candidate of one program. `reply` is the journal's key for the reply that held it."""
    added, code = extracted.code, program_of(task, extracted.code)
    if extracted.fault:
        error = parse_or_error(added)
        syntax_error = str(error) if isinstance(error, SyntaxError) else ""
        cause = extracted.cause or FAULTS.get(extracted.fault) or syntax_error
        return Candidate(Patch(), code, added, (Finding(Source.REPLY, extracted.fault, got=cause),), reply)
    omissions = [omission.finding for omission in extracted.omissions]
    candidate = Candidate(context.patch_for(code), code, added, (*omissions, APPLIED), reply)
    if task.examples:
        return check_candidate(candidate, task, context)
    if task.kind != "function":
        return candidate

    # With no example, all that can be checked is that the code loads and has the name.
    name = task.owner or task.name or main_name(added)
    (loaded,) = context.run(Job(code, (Statements(name),), entry_points=(name,)), "load", candidate)
    if loaded.passed:
        return check_candidate(candidate, task, context)
    return candidate.with_findings(Source.REPLY, [Finding.of(Source.REPLY, loaded)])


def apply_change(text: str, view: ChangeView, draft: Draft, reply: str) -> Candidate:
    """Apply a reply on top of the draft's base, whole or not at all. Nothing is run yet."""
    try:
        applied = read_reply(text, view.codebase, view.briefing.asked)
    except UnusableReplyError as error:
        return unusable(
            Outcome.EMPTY if isinstance(error, NoChangeError) else Outcome.SYNTAX, str(error), reply
        )
    return build_on(draft.base, applied.codebase, reply, applied.omissions)


def build_on(base: Candidate, changed: Codebase, reply: str, omissions: Iterable[Omission] = ()) -> Candidate:
    """Make an unchecked candidate of a changed project. It answers for all that `base` was made from."""
    diff = changed.diff.encode(errors="replace").decode()
    findings = dict.fromkeys([*base.found(Source.OMISSION), *(omission.finding for omission in omissions)])
    return Candidate(
        changed.patch,
        diff,
        diff,
        (*findings, _finding_on_applying(changed)),
        reply,
        auto_fixes=base.auto_fixes,
        is_searched=base.is_searched,
        message=base.message,
    )


def _finding_on_applying(changed: Codebase) -> Finding:
    stale = list(find_stale_mentions(changed))
    if stale:
        return Finding(Source.APPLIED, Outcome.ERROR, got=f"a file is gone, but {listed(stale, MOST_NAMED)}")
    return APPLIED


def unusable(outcome: Outcome, cause: str, reply: str) -> Candidate:
    """Make the candidate for a reply that changes no file."""
    return Candidate(Patch(), "", findings=(Finding(Source.REPLY, outcome, got=cause),), reply=reply)


def check_change(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    """Check an applied change. A part must also load, since it may have no test of its own."""
    if candidate.flaw:
        return candidate
    part = draft.part
    module = (
        context.codebase_with(candidate.patch).module_name(part.path) if part and not part.is_last else ""
    )
    if module:
        (loaded,) = context.run(Job(candidate.code, (Statements(f"import {module}"),)), "load", candidate)
        # Importing its package may import a later part, which still asks for an old name.
        awaits_part = loaded.raised and loaded.raised.is_a(ImportError) and not loaded.raised.missing_module
        if not (loaded.passed or awaits_part):
            return candidate.with_findings(Source.REPLY, [Finding.of(Source.REPLY, loaded)])
    return check_candidate(candidate, draft.task, context)


def check_candidate(candidate: Candidate, task: Task, context: Context) -> Candidate:
    """Run the examples, the claims, the model's own tests and the final run, while the candidate passes."""
    job = job_for(task, candidate.code)
    results = context.run(job, "check", candidate) if task.examples else ()
    candidate = candidate.with_findings(Source.EXAMPLE, map(_finding_on, task.examples, results))
    passes_examples = all(result.passed for result in results)

    # `check` reports on all the evidence, and a claim's counterexample may be smaller than the example.
    tries_claims = task.has_claims and (passes_examples or task.path)
    claims = try_claims(candidate, task, context) if tries_claims else []
    for source in CLAIMS:
        candidate = candidate.with_findings(source, [claim for claim in claims if claim.source is source])
    if candidate.broken_claim:
        context.counterexamples.update(dict.fromkeys(candidate.broken_claim.examples))

    for source in (Source.OWN_TEST, Source.OWN_PROOF, Source.OLD_TESTS, Source.FINAL_RUN, Source.REACH):
        candidate = candidate.with_findings(source, ())
    if not (task.has_final_run and passes_examples) or candidate.broken_claim:
        return candidate
    if task.kind == "change":
        candidate = check_own_tests(candidate, task, context)
        if candidate.against(Source.OWN_TEST):
            return candidate
    job = replace(job_for(task, candidate.code), checks=(FinalRun(checks_to_deliver(candidate, task)),))
    (final,) = context.run(job, "final", candidate)
    return add_final_findings(candidate, final)


def add_final_findings(candidate: Candidate, final: CheckResult) -> Candidate:
    """Record the final run's result, and how much of the candidate its passing checks ran."""
    candidate = candidate.with_findings(Source.FINAL_RUN, [Finding.of(Source.FINAL_RUN, final)])
    return candidate.with_findings(Source.REACH, [_finding_on_reach(candidate, final.reach)])


def checks_to_deliver(candidate: Candidate, task: Task) -> tuple[Check, ...]:
    """List the task's checks, and then the generated inputs of its claims that are worth a test."""
    given = [example.check for example in task.examples]
    generated = [example.check for claim in candidate.claims for example in claim.examples]
    return (*given, *(check for check in generated if check not in given))


def recheck(draft: Draft, context: Context) -> Draft:
    """Take each patch and finding from the sandbox, whatever a strategy claimed. Nothing runs twice."""
    candidates = []
    for candidate in draft.candidates:
        if not candidate.flaw:
            # A change is its patch, and code that is checked as it stands has none.
            if draft.task.kind != "change" and not draft.task.path:
                candidate = replace(candidate, patch=context.patch_for(candidate.code))
            candidate = check_candidate(candidate, draft.task, context)
        candidates.append(candidate)
    return replace(draft, candidates=tuple(candidates))


def add_answers(task: Task, context: Context) -> Task:
    """Add what the user has answered to the task's examples."""
    answers = [example_from(choice, answer) for choice, answer in context.choices if answer]
    return add_examples(task, answers)


def add_counterexamples(draft: Draft, context: Context) -> Draft:
    """Make an example of each input that has broken a claim. With no new one, this is the same draft."""
    task = add_examples(draft.task, context.counterexamples)
    return draft if task == draft.task else recheck(replace(draft, task=task), context)


def add_examples(task: Task, examples: Iterable[Example]) -> Task:
    new = [example for example in dict.fromkeys(examples) if example not in task.examples]
    return replace(task, examples=(*task.examples, *new))


def _finding_on(example: Example, result: CheckResult) -> Finding:
    finding = Finding.of(Source.EXAMPLE, result)
    if example.origin in ("property", "reference") and finding.test:
        # The user never typed its set-up, and can't read the failing line without it.
        return replace(finding, test=example.text.replace("\n", "; "))
    return finding


def _finding_on_reach(candidate: Candidate, reach: Reach | None) -> Finding:
    if reach is None:
        return Finding(Source.REACH, Outcome.ERROR, got="it couldn't be measured which code the checks ran")
    by_claims = {name for claim in candidate.claims if claim.passed for name in claim.reached}
    unreached = [
        name.removeprefix(f"{LONE_FILE}::")
        for name in reach.unreached
        if by_claims.isdisjoint([name, name.partition("::")[0]])
    ]
    if unreached:
        pronoun = "it" if len(unreached) == 1 else "them"
        cause = f"no check that passed ran {listed(unreached, MOST_NAMED)}, so nothing is known of {pronoun}."
        remedy = advice(" Add a call with {examples}, or a test")
        return Finding(Source.REACH, Outcome.ERROR, got=cause + remedy, untested_lines=reach.untested_lines)

    notes = []
    if reach.untested_lines:
        lines = [line.replace(f"{LONE_FILE}:", "line ") for line in reach.untested_lines]
        notes.append(f"No test or example ran these lines: {listed(lines, MOST_NAMED)}.")
    other_files = [path for path, _ in candidate.patch.files if not path.endswith(".py")]
    if other_files:
        notes.append(
            f"Not Python, so it isn't known whether a check used: {listed(other_files, MOST_NAMED)}."
        )
    got = "the checks ran every changed definition"
    return Finding(
        Source.REACH, Outcome.PASSED, got=got, notes=tuple(notes), untested_lines=reach.untested_lines
    )
