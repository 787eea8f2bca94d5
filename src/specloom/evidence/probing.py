"""Evidence beyond the examples: what a program does on calls that nobody gave a result for."""

from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome, Pytest
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.probe import Probe
from specloom.evidence.functions import functions_written, runner_of
from specloom.evidence.gathering import Evidence
from specloom.evidence.hard_coded import is_hard_coded
from specloom.evidence.special_cases import special_case_in
from specloom.runtime.context import Context


def weighed(draft: Draft, context: Context, makes_probes: bool = True) -> Draft:
    """Each program that passes is tried on the probes, and for hard-coded answers."""
    for candidate in draft.candidates:
        if not (candidate.failure or candidate.found(Source.HARD_CODING)):
            draft = with_probes(draft, candidate, context) if makes_probes else draft
            found = with_hard_coding(probed(candidate, draft, context), draft, context)
            draft = draft.with_replaced(candidate, found)
    return draft


def with_probes(draft: Draft, candidate: Candidate, context: Context) -> Draft:
    """If it has none yet, those made for this candidate."""
    evidence = None if draft.probes else evidence_on(candidate, draft, context)
    if not (evidence and (function := evidence.function).calls.templates):
        return draft
    proposed = [
        Probe(each) for each in function.calls.given[len(function.calls.given) - len(draft.proposed) :]
    ]
    return replace(
        draft,
        probes=tuple({each.call: each for each in (*proposed, *function.generator().inputs())}.values()),
    )


def evidence_on(candidate: Candidate, draft: Draft, context: Context) -> Evidence | None:
    functions = functions_written(
        candidate, draft.task, context, [each.expression for each in draft.proposed]
    )
    return Evidence(functions[0], draft.probes) if functions else None


def with_hard_coding(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    """A table that agrees with a reference is the whole of the function."""
    if draft.task.kind == "change":
        return _with_special_case(candidate, draft, context)
    evidence, run = evidence_on(candidate, draft, context), runner_of(None, context)
    is_compared = any(each.passed for each in candidate.found(Source.REFERENCE))
    is_table = not is_compared and is_hard_coded(candidate.code, draft.task, run, evidence)
    finding = Finding(Source.HARD_CODING, Outcome.WRONG if is_table else Outcome.PASSED, conclusive=False)
    return candidate.with_findings(Source.HARD_CODING, [finding])


def _with_special_case(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    codebase, task = context.codebase_with(candidate.patch), draft.task
    checks = [example.check for example in task.examples]
    files = {node.partition("::")[0] for check in checks if isinstance(check, Pytest) for node in check.nodes}
    texts = [codebase.text(path) for path in sorted(files) if codebase.is_test(path)]
    tests = "\n".join([*texts, *(example.text for example in task.examples)])
    line = special_case_in(codebase, tests, task.requirement)
    finding = Finding(Source.HARD_CODING, Outcome.WRONG if line else Outcome.PASSED, got=line)
    return candidate.with_findings(Source.HARD_CODING, [finding])


def probed(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    evidence = evidence_on(candidate, draft, context) if draft.probes else None
    seen = evidence.seen if evidence else [(each, Observation("untried")) for each in draft.probes]
    return candidate.with_findings(Source.PROBE, [_finding(*each) for each in seen])


def _finding(probe: Probe, did: Observation) -> Finding:
    """Any result passes, since none is expected, and so does an exception that the code raises itself."""
    outcome = Outcome.RAISED if did.is_crash else Outcome.PASSED if did.is_answer else Outcome.ERROR
    got = "" if outcome is Outcome.ERROR else did.behaviour
    return Finding(Source.PROBE, outcome, Choice(probe.call, ()).text, got=got, conclusive=not probe.is_edge)
