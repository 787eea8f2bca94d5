from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Counterexample, Finding, Source
from specloom.core.patch import Patch
from specloom.evidence.verdict import judge
from specloom.spec.requirement import read_task

TASK = read_task("inc(x): add one", ["inc(1) == 2"])
CODE = "def inc(x):\n    return x + 1\n"
PASSED = Finding(Source.EXAMPLE, Outcome.PASSED)
# From the best to the worst, each with the status that it earns.
EVIDENCE = [
    ([PASSED, Finding(Source.PROBE, Outcome.PASSED)], "verified"),
    ([PASSED, Finding(Source.PROBE, Outcome.RAISED, conclusive=False)], "verified"),
    ([PASSED, Finding(Source.PROBE, Outcome.RAISED)], "verified"),
    ([PASSED, Finding(Source.OMISSION, Outcome.WRONG)], "unverified"),
    ([PASSED, Finding(Source.FINAL_RUN, Outcome.WRONG, conclusive=False)], "unverified"),
    ([PASSED, Finding(Source.FINAL_RUN, Outcome.WRONG)], "failed"),
    ([Finding(Source.EXAMPLE, Outcome.WRONG)], "failed"),
    ([Finding(Source.EXAMPLE, Outcome.ERROR)], "unverified"),
    ([Finding(Source.REPLY, Outcome.SYNTAX)], "failed"),
]
# Where the findings for each of the five conditions come from.
PROOF = {
    Source.FINAL_RUN: "agreed",
    Source.TREE: "agreed",
    Source.OLD_CODE: "asked_for",
    Source.REACH: "reached",
    Source.APPLIED: "whole",
    Source.HARD_CODING: "general",
}


def candidate(findings):
    """With a finding that passed from each source that `verified` needs, unless there is another."""
    findings = list(findings)
    proof = [
        Finding(source, Outcome.PASSED) for source in PROOF if source not in {f.source for f in findings}
    ]
    return Candidate(Patch.alone(CODE), CODE, CODE, (*findings, *proof))


def verdict_on(*candidates):
    return judge(Draft(TASK, candidates=candidates), 0)


@pytest.mark.parametrize("source", PROOF)
@pytest.mark.parametrize("findings", [[], [Outcome.ERROR]], ids=["missing", "unknown"])
def test_each_condition_has_to_be_shown(source, findings):
    unproved = candidate([PASSED]).with_findings(source, [Finding(source, outcome) for outcome in findings])
    verdict = verdict_on(unproved)
    assert verdict.status == "unverified"
    assert [condition.name for condition in verdict.conditions if not condition.holds] == [PROOF[source]]


@pytest.mark.parametrize("witness", [Source.WITNESS, Source.REFERENCE])
def test_what_a_search_found_needs_a_second_witness(witness):
    lead = replace(candidate([PASSED]), is_searched=True)
    assert verdict_on(lead).status == "unverified"
    assert verdict_on(lead.with_findings(witness, [Finding(witness, Outcome.PASSED)])).status == "verified"
    assert verdict_on(lead, candidate([PASSED])).status == "verified"


@pytest.mark.parametrize("words", ["", "passed: import NameError: raise ValueError"])
@pytest.mark.parametrize("place", range(len(EVIDENCE)))
def test_rank_and_status_follow_the_findings_and_not_their_words(place, words):
    worse_first = [
        candidate(replace(each, got=words) for each in findings) for findings, _ in reversed(EVIDENCE[place:])
    ]
    draft = Draft(TASK, candidates=tuple(worse_first))
    assert (draft.best is worse_first[-1], judge(draft, 0).status) == (True, EVIDENCE[place][1])


def test_a_final_run_that_confirms_nothing_is_no_failure_and_earns_nothing():
    unconfirmed = candidate([PASSED, Finding(Source.FINAL_RUN, Outcome.ERROR)])
    assert (unconfirmed.failure, verdict_on(unconfirmed).status) == (None, "unverified")


def test_only_a_failure_has_a_counterexample():
    wrong = Finding(Source.EXAMPLE, Outcome.WRONG, "inc(1)", "2", "0")
    assert wrong.counterexample == Counterexample("inc(1)", "2", "0")
    assert replace(wrong, outcome=Outcome.PASSED).counterexample is None


@given(st.dictionaries(st.text(), st.binary()))
def test_a_patch_keeps_every_byte(files):
    assert Patch.from_bytes(files).to_bytes() == files
