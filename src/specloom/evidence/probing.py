"""Evidence beyond the examples: what a program does on calls that nobody gave a result for."""

from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.probe import Probe
from specloom.evidence.gathering import evidence_on
from specloom.evidence.hard_coding.finding import with_hard_coding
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


def probed(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    evidence = evidence_on(candidate, draft, context) if draft.probes else None
    seen = evidence.seen if evidence else [(each, Observation("untried")) for each in draft.probes]
    return candidate.with_findings(Source.PROBE, [_finding(*each) for each in seen])


def _finding(probe: Probe, did: Observation) -> Finding:
    """Any result passes, since none is expected, and so does an exception that the code raises itself."""
    outcome = Outcome.RAISED if did.is_crash else Outcome.PASSED if did.is_answer else Outcome.ERROR
    got = "" if outcome is Outcome.ERROR else did.behaviour
    return Finding(Source.PROBE, outcome, Choice(probe.call, ()).text, got=got, conclusive=not probe.is_edge)
