"""What may honestly be said of a function once its evidence is in."""

import itertools
from dataclasses import replace
from typing import Literal

from specloom.checking.weighing import Weighing
from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Outcome, failure_in_words
from specloom.core.finding import Counterexample
from specloom.core.solution import ExampleResult
from specloom.inputs.calls import Calls
from specloom.project.own_tests import OwnTests
from specloom.spec.answers import choice_of, example_from
from specloom.strategies.evidence.trial import Trial

UNCONFIRMED_SHOWN, CRASHES_SHOWN = 3, 2
# One input is no more than an example. A `bool` has only two values.
FEWEST_TELLING = 2
NO_EFFECT = "returns nothing and leaves its first argument as it is"
FAILURES = {
    "example": "fails an example",
    "property": "breaks a property",
    "reference": "disagrees with its reference",
}


def verdict(
    weighing: Weighing, tests: OwnTests, final: CheckResult | None
) -> tuple[Literal["verified", "unverified", "failed"], str, Counterexample | None]:
    """`final` is what the user's pytest said of the evidence as a test file."""
    name, results = weighing.function.subject.name, weighing.examples.items()
    if unrun := next(((each, result) for each, result in results if result.outcome is Outcome.ERROR), None):
        return "unverified", f"{unrun[0].text} couldn't be run: {unrun[1].got}", None
    if found := weighing.counterexample:
        origin = next((each.origin for each in weighing.trials if each.counterexample == found), "example")
        return "failed", f"{name} {FAILURES[origin]}", found
    if case := tests.failure:
        return (
            "failed",
            f"{name} fails a test of the project",
            Counterexample(case.node, "", case.as_failure.got),
        )
    if blind := next((each for each in weighing.trials if each.is_blind), None):
        return "unverified", f"{blind.text} {NO_EFFECT}, so there was nothing to compare", None
    if idle := next((each for each in weighing.trials if len(each.held) < FEWEST_TELLING), None):
        cause = "gave an answer" if idle.origin == "reference" else f"got a result from {name}"
        remedy = advice(" Show a typical input with {examples}")
        return (
            "unverified",
            f"{idle.text} {cause} on only {len(idle.held)} of {idle.tried} inputs." + remedy,
            None,
        )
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
    rows += map(_row_of, weighing.trials)
    rows += [ExampleResult(each.node, "tests", True, "") for each in tests.passing]
    return (
        *rows,
        *(
            ExampleResult(each.node, "tests", False, each.as_failure.got)
            for each in filter(None, [tests.failure])
        ),
    )


def unconfirmed_results(weighing: Weighing) -> tuple[str, ...]:
    questions = (
        weighing.coverage.questions() if weighing.coverage and not weighing.counterexample else iter(())
    )
    crashes = {each.call for each, did in weighing.seen if did.is_crash}
    choices = (choice for choice in questions if choice.call not in crashes)
    examples = (example_from(each, each.options[0]) for each in itertools.islice(choices, UNCONFIRMED_SHOWN))
    return tuple(each.text.replace("\n", "; ") for each in examples)


def caveats(weighing: Weighing, calls: Calls) -> list[str]:
    if not calls.templates:
        return [f"No input could be generated: {why_no_input(calls.unknown)}"]
    unconfirmed = weighing.coverage.unconfirmed if weighing.coverage and not weighing.counterexample else ()
    # The first of each kind is the shortest.
    crashes = {did.behaviour: each for each, did in reversed(unconfirmed) if did.is_crash}
    shown = sorted(crashes.items(), key=lambda crash: crash[1].is_edge)[:CRASHES_SHOWN]
    notes = [
        f"{choice_of(each.call, '').text} {'is slow, or hangs' if behaviour == 'hangs' else behaviour}."
        " If that call is valid, add an example for it."
        for behaviour, each in shown
    ]
    if weighing.is_blind:
        notes.append(f"{weighing.function.subject.name} {NO_EFFECT}, so no result can be confirmed.")
    if untried := sum(did.state == "untried" for _, did in weighing.seen):
        notes.append(f"{untried} of {len(weighing.seen)} inputs were not tried, for lack of time or memory.")
    if varying := next((each for each, did in weighing.seen if did.varies), None):
        notes.append(f"{choice_of(varying.call, '').text} gives another result each time.")
    return notes


def why_no_input(names: list[str]) -> str:
    return (
        f"there is no example of {', '.join(names)}, and no annotation that specloom can make values from."
        + advice(" Show a value with {examples}.")
    )


def _row_of(trial: Trial) -> ExampleResult:
    if found := trial.counterexample:
        return ExampleResult(
            trial.text, trial.origin, False, failure_in_words(found.call, found.expected, found.got)
        )
    verb = "agreed" if trial.origin == "reference" else "held"
    silent = f", and said nothing on {trial.tried - len(trial.held)}" * (trial.tried > len(trial.held))
    return ExampleResult(
        trial.text,
        trial.origin,
        len(trial.held) >= FEWEST_TELLING and not trial.is_blind,
        f"{verb} on {len(trial.held)} inputs{silent}",
    )


def _passed_in_words(weighing: Weighing, tests: OwnTests) -> str:
    origins = [each.origin for each in weighing.trials]
    counts = {
        ("example", "examples"): len(weighing.examples),
        ("property", "properties"): origins.count("property"),
        ("test of the project", "tests of the project"): len(tests.passing),
    }
    parts = [f"{count:,} {nouns[count > 1]}" for nouns, count in counts.items() if count]
    parts += ["the comparison with its reference"] * ("reference" in origins)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
