"""What may honestly be said of a function once its evidence is in."""

import itertools
from dataclasses import replace

from specloom.checking.weighing import Weighing
from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Outcome
from specloom.core.finding import Counterexample, Finding
from specloom.core.solution import ExampleResult, Status
from specloom.evidence.properties import why_no_input
from specloom.evidence.strength import UNCONFIRMED_SHOWN
from specloom.evidence.trial import NO_EFFECT
from specloom.evidence.verdict import CRASHES_SHOWN, FAILURES, claim_row, crash_note
from specloom.project.own_tests import OwnTests
from specloom.spec.answers import choice_of


def verdict(
    weighing: Weighing, tests: OwnTests, final: CheckResult | None
) -> tuple[Status, str, Counterexample | None]:
    """`final` is what the user's pytest said of the evidence as a test file."""
    name, results = weighing.function.subject.name, weighing.examples.items()
    if unrun := next(((each, result) for each, result in results if result.outcome is Outcome.ERROR), None):
        return "unverified", f"{unrun[0].text} couldn't be run: {unrun[1].got}", None
    if found := weighing.counterexample:
        origin = next(
            (each.origin for each in weighing.evidence.trials if each.counterexample == found), "example"
        )
        return "failed", f"{name} {FAILURES[origin]}", found
    if case := tests.failure:
        return (
            "failed",
            f"{name} fails a test of the project",
            Counterexample(case.node, "", case.as_failure.got),
        )
    if idle := next((each for each in _claims(weighing) if each.outcome is Outcome.ERROR), None):
        return "unverified", idle.got, None
    if not (passed := _passed_in_words(weighing, tests)):
        remedy = advice("Give {examples}, {properties} or {like}, or answer its questions in a terminal")
        return "unverified", f"nothing says what {name} should give. " + remedy, None
    if doubt := tests.doubt or (final.detail if final and not final.passed else ""):
        return "unverified", f"{name} passed {passed}, but " + doubt, None
    return "verified", f"{name} passed {passed}", None


def rows_of(weighing: Weighing, tests: OwnTests) -> tuple[ExampleResult, ...]:
    rows = [
        ExampleResult(
            each.text, each.origin, result.passed, "" if result.passed else replace(result, test="").detail
        )
        for each, result in weighing.examples.items()
    ]
    rows += map(claim_row, _claims(weighing))
    rows += [ExampleResult(each.node, "tests", True, "") for each in tests.passing]
    return (
        *rows,
        *(
            ExampleResult(each.node, "tests", False, each.as_failure.got)
            for each in filter(None, [tests.failure])
        ),
    )


def unconfirmed_results(weighing: Weighing) -> tuple[str, ...]:
    results = weighing.coverage.results() if weighing.coverage and not weighing.counterexample else ()
    return tuple(itertools.islice(results, UNCONFIRMED_SHOWN))


def caveats(weighing: Weighing) -> list[str]:
    calls = weighing.evidence.function.calls
    if not calls.templates:
        return [f"No input could be generated: {why_no_input(calls.unknown)}"]
    unconfirmed = weighing.coverage.unconfirmed if weighing.coverage and not weighing.counterexample else ()
    # The first of each kind is the shortest.
    crashes = {did.behaviour: each for each, did in reversed(unconfirmed) if did.is_crash}
    shown = sorted(crashes.items(), key=lambda crash: crash[1].is_edge)[:CRASHES_SHOWN]
    notes = [crash_note(choice_of(each.call, "").text, behaviour) for behaviour, each in shown]
    if weighing.evidence.is_blind:
        notes.append(f"{weighing.function.subject.name} {NO_EFFECT}, so no result can be confirmed.")
    if untried := sum(did.state == "untried" for _, did in weighing.evidence.seen):
        notes.append(
            f"{untried} of {len(weighing.evidence.seen)} inputs were not tried, for lack of time or memory."
        )
    if varying := next((each for each, did in weighing.evidence.seen if did.varies), None):
        notes.append(f"{choice_of(varying.call, '').text} gives another result each time.")
    return notes


def _claims(weighing: Weighing) -> list[Finding]:
    return [each.finding(weighing.function.subject.name) for each in weighing.evidence.trials]


def _passed_in_words(weighing: Weighing, tests: OwnTests) -> str:
    origins = [each.origin for each in weighing.evidence.trials]
    counts = {
        ("example", "examples"): len(weighing.examples),
        ("property", "properties"): origins.count("property"),
        ("test of the project", "tests of the project"): len(tests.passing),
    }
    parts = [f"{count:,} {nouns[count > 1]}" for nouns, count in counts.items() if count]
    parts += ["the comparison with its reference"] * ("reference" in origins)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
