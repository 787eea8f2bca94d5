"""Choosing the calls to start from: those that the project's tests make first, and then written ones."""

import ast
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from specloom.behaviour.observations import SeenCall
from specloom.behaviour.statements import NEW, OLD, SIDES, ChangedStatement, Side
from specloom.behaviour.subjects import CallSubject
from specloom.inputs.annotations import parameters_of
from specloom.inputs.shapes import literal_of
from specloom.inputs.starting_calls import WrittenCall
from specloom.python.syntax import Function, mentioned

# For a function that changed. One that only uses a change gets fewer.
MOST_LIVE, MOST_PLAIN, MOST_LEADS, MOST_LENT = 6, 6, 4, 3
FEWEST_GENERATED, MOST_BESIDE_TESTS, MOST_WAYS = 3, 4, 3
MOST_VALUES_SEEN, LONGEST_VALUE, MOST_IN_FOCUS = 24, 200, 12
# Starting from a test costs its run, and the collection of its file.
SLOW_TEST_SECONDS, CASES_OF_A_LARGE_FILE = 1.0, 2_000


@dataclass(frozen=True)
class SuiteRun:
    """What a run of one side's tests showed."""

    calls: Sequence[SeenCall] = ()
    # By the test's id: how long it took, and the numbers of the changed statements that it ran.
    seconds: Mapping[str, float] | None = None
    ran: Mapping[str, frozenset[int]] | None = None
    failing: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Start:
    """A test's call of a subject, a call written as code, or a written call on a test's object."""

    subject: CallSubject
    # Its share of the time, beside the other starts.
    weight: float
    written: WrittenCall | None = None
    # The test, the function that it calls, and that call's ordinal on each side.
    test: str | None = None
    watched: CallSubject | None = None
    ordinals: tuple[int, int] = (0, 0)
    # The call is one that a test makes, even if it is now written as code.
    is_real: bool = False
    # Texts that the changed code worked on. Where an argument holds one, that part of it is varied most.
    focus: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_guess(self) -> bool:
        return bool(self.written and self.written.is_guess)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A call by a test, as each side saw it."""

    call: SeenCall
    ordinals: tuple[int, int]
    # The changed statements that it ran, and its other traits. A call with a new one is worth having.
    statements: frozenset[int]
    traits: frozenset[object]
    # Its result, or its test's, was not the same on the two sides.
    is_lead: bool
    # Its arguments weren't the same either, as when a test passes the time.
    is_unsteady: bool
    can_be_live: bool
    seconds: float


class StartChooser:
    def __init__(self, runs: tuple[SuiteRun, SuiteRun], statements: Sequence[ChangedStatement]) -> None:
        self._runs = runs
        self._candidates: dict[CallSubject, list[_Candidate]] = {}
        self._calls: dict[tuple[int, Side], list[SeenCall]] = defaultdict(list)
        self._calls_by_test: dict[str, list[SeenCall]] = defaultdict(list)
        for side in SIDES:
            for call in runs[side].calls:
                self._calls[call.function, side].append(call)
                self._calls_by_test[call.test].append(call)
        self._changed_names = {name for statement in statements for name in mentioned(statement.node)}
        self._statements_by_line: dict[tuple[Side, str, object], list[int]] = defaultdict(list)
        self._statements_of: dict[object, set[int]] = defaultdict(set)
        for number, statement in enumerate(statements):
            self._statements_of[statement.edit].add(number)
            for line in statement.traces:
                self._statements_by_line[statement.side, statement.path, line].append(number)
        self._cases_by_file = Counter(test.partition("::")[0] for test in runs[NEW].seconds or ())

    def choose(
        self,
        subject: CallSubject,
        generated: Sequence[WrittenCall],
        is_public: bool,
        share: float,
        breadth: float = 1.0,
    ) -> list[Start]:
        """Give a subject's starts, whose weights add up to its `share`. Less `breadth` gives fewer."""
        scale = share * breadth
        candidates = self._candidates_for(subject)
        plain = {}
        for candidate in candidates:
            written = _as_written(candidate.call, subject)
            if written:
                plain[candidate] = written
        starts = []
        for candidate in _most_varied(list(plain), math.ceil(MOST_PLAIN * scale)):
            starts.append(
                Start(subject, 1.0, plain[candidate], is_real=True, focus=self.focus_of(candidate.call))
            )

        # A test may set up what a call with plain arguments needs.
        live = [one for one in candidates if one.can_be_live and (one not in plain or self._is_cheap(one))]
        # To meet a call that is made on import again, every file must be collected.
        live = [one for one in live if one.call.test] or live[:1]
        count = MOST_LIVE if len(plain) < len(candidates) else 2
        for candidate in _most_varied(live, math.ceil(count * scale)):
            call = candidate.call
            starts.append(
                Start(subject, 1.0, None, call.test, subject, candidate.ordinals, True, self.focus_of(call))
            )

        if not starts:
            starts += self._starts_on_lent_objects(subject, generated)
            kept = generated[: max(FEWEST_GENERATED, int(len(generated) * scale))]
            starts += [Start(subject, 1.0, call) for call in kept if not (call.is_guess and starts)]
        elif is_public and subject.edit:
            # A private function may count on what its callers make sure of, so it gets only the tests' calls.
            proper = [call for call in generated if not call.is_guess]
            starts += [Start(subject, 0.4, call) for call in proper[: math.ceil(MOST_BESIDE_TESTS * scale)]]
        total = sum(start.weight for start in starts)
        return [replace(start, weight=start.weight * share / total) for start in dict.fromkeys(starts)]

    def ways_to(self, subject: CallSubject) -> list[SeenCall]:
        """Pick a few calls of a subject that the tests make through other code, each in another test."""
        indirect = [one for one in self._candidates_for(subject) if one.call.test and one.call.callers[1:]]
        usable = [one for one in indirect if one.can_be_live and self._is_cheap(one)]
        return [candidate.call for candidate in _most_varied(usable, MOST_WAYS)[:MOST_WAYS]]

    def focus_of(self, call: SeenCall) -> tuple[str, ...]:
        """Collect the texts that changed statements have worked on, in a call and in the rest of its test."""
        texts = [*self._texts_at_change(call)]
        for other in self._calls_by_test[call.test]:
            texts += self._texts_at_change(other)
        return tuple(dict.fromkeys(texts))[:MOST_IN_FOCUS]

    def _texts_at_change(self, call: SeenCall) -> list[str]:
        return [text for name, text in call.texts.items() if name in self._changed_names]

    def values_seen(self, subject: CallSubject) -> dict[str, list[str]]:
        """Collect a spread of the plain values that the tests pass for each parameter, of every type."""
        by_type: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        constructors = [lender for lender in subject.lenders if lender.new.kind == "constructor"]
        for called, side in itertools.product([subject, *constructors], (NEW, OLD)):
            for call in self._calls[called.number, side]:
                for name, (kind, code) in (call.arguments or {}).items():
                    if 0 < len(code) <= LONGEST_VALUE:
                        by_type[name][kind][code] = None
        values = {}
        for name, codes_by_type in by_type.items():
            room = max(1, MOST_VALUES_SEEN // len(codes_by_type))
            spreads = [list(codes)[:: 1 + (len(codes) - 1) // room] for codes in codes_by_type.values()]
            values[name] = [code for spread in spreads for code in spread]
        return values

    def _statements_in_reach(self, subject: CallSubject) -> set[int]:
        return set().union(*(self._statements_of[edit] for edit in (subject.edit, *subject.uses)))

    def _is_cheap(self, candidate: _Candidate) -> bool:
        is_in_large_file = self._cases_by_file[candidate.call.test.partition("::")[0]] > CASES_OF_A_LARGE_FILE
        return candidate.seconds < SLOW_TEST_SECONDS and not is_in_large_file

    def _starts_on_lent_objects(self, subject: CallSubject, generated: Sequence[WrittenCall]) -> list[Start]:
        """Call a method that no test calls on objects that the tests do build."""
        starts: list[Start] = []
        for lender in subject.lenders:
            live = [one for one in self._candidates_for(lender) if one.can_be_live and self._is_cheap(one)]
            for number, candidate in enumerate(_most_varied(live, MOST_LENT - len(starts))):
                call = generated[number % len(generated)] if generated else WrittenCall("", "", "")
                written = WrittenCall(call.setup, "", call.arguments)
                starts.append(Start(subject, 3.0, written, candidate.call.test, lender, candidate.ordinals))
        return starts

    def _candidates_for(self, subject: CallSubject) -> list[_Candidate]:
        if subject not in self._candidates:
            self._candidates[subject] = self._pair_calls(subject)
        return self._candidates[subject]

    def _pair_calls(self, subject: CallSubject) -> list[_Candidate]:
        by_test: list[dict[str, list[SeenCall]]] = [defaultdict(list), defaultdict(list)]
        for side in SIDES:
            for call in self._calls[subject.number, side]:
                by_test[side][call.test].append(call)
        in_reach, candidates = self._statements_in_reach(subject), []
        for test in dict.fromkeys([*by_test[NEW], *by_test[OLD]]):
            unpaired = list(by_test[OLD].get(test, ()))
            pairs: list[tuple[SeenCall | None, SeenCall | None]] = []
            for new in by_test[NEW].get(test, ()):
                alike = [
                    old for old in unpaired if old.arguments == new.arguments and new.arguments is not None
                ]
                old = next(iter(alike or [old for old in unpaired if old.ordinal == new.ordinal]), None)
                if old:
                    unpaired.remove(old)
                pairs.append((old, new))
            for pair in [*pairs, *((old, None) for old in unpaired)]:
                is_on_both_sides = test in by_test[OLD] and test in by_test[NEW]
                candidates.append(self._candidate_of(pair, subject, in_reach, is_on_both_sides))
        return candidates

    def _candidate_of(
        self,
        pair: tuple[SeenCall | None, SeenCall | None],
        subject: CallSubject,
        in_reach: set[int],
        can_be_live: bool,
    ) -> _Candidate:
        old, new = pair
        call = new or old
        assert call
        statements: set[int] = set()
        traits: set[object] = {("test", call.test.partition("[")[0]), ("arguments", str(call.arguments))}
        for side in SIDES:
            own, path = pair[side], subject.on(side).declaration.path
            for line in own.lines if own else ():
                statements.update(self._statements_by_line.get((side, path, line), ()))
                traits.add((side, line))
            traits.update(
                ("by the test", number)
                for number in (self._runs[side].ran or {}).get(call.test, ())
                if number in in_reach
            )
        for name, (kind, code) in (call.arguments or {}).items():
            traits.add((name, kind, code in ("", "None", "False", "0", "''", "()", "{}", "[]")))
        is_unsteady = bool(old and new and old.arguments and new.arguments and old.arguments != new.arguments)
        is_lead = bool(
            old and new and old.result and new.result and old.result != new.result and not is_unsteady
        )
        is_lead |= (call.test in self._runs[OLD].failing) != (call.test in self._runs[NEW].failing)
        ordinals = ((old or call).ordinal, (new or call).ordinal)
        seconds = (self._runs[NEW].seconds or {}).get(call.test, 0.0)
        return _Candidate(
            call,
            ordinals,
            frozenset(statements),
            frozenset(traits),
            is_lead,
            is_unsteady,
            can_be_live,
            seconds,
        )


def find_wandering_tests(runs: tuple[SuiteRun, SuiteRun]) -> set[str]:
    """Find the tests that don't make the same calls on both sides."""
    courses: dict[str, tuple[list[object], list[object]]] = defaultdict(lambda: ([], []))
    for side in SIDES:
        for call in runs[side].calls:
            courses[call.test][side].append((call.function, call.arguments))
    return {test for test, (old, new) in courses.items() if old != new}


def _most_varied(candidates: Sequence[_Candidate], count: int) -> list[_Candidate]:
    """Pick calls that between them run the most changed statements, and are otherwise least alike."""
    chosen: list[_Candidate] = []
    statements: set[int] = set()
    traits: set[object] = set()
    left = list(candidates)

    def merit(candidate: _Candidate) -> tuple[object, ...]:
        new_traits = candidate.traits - traits
        return (
            len(candidate.statements - statements),
            candidate.is_lead and sum(one.is_lead for one in chosen) < MOST_LEADS,
            sum(isinstance(trait, tuple) and trait[0] == "by the test" for trait in new_traits),
            not candidate.is_unsteady,
            candidate.seconds < SLOW_TEST_SECONDS,
            bool(candidate.statements) + min(len(new_traits), 4),
        )

    while left and len(chosen) < 3 * count:
        best = max(left, key=merit)
        is_needed = best.statements - statements
        if (len(chosen) >= count and not is_needed) or not (
            is_needed or best.is_lead or best.traits - traits
        ):
            break
        left.remove(best)
        chosen.append(best)
        statements |= best.statements
        traits |= best.traits
    return chosen


def _as_written(call: SeenCall, subject: CallSubject) -> WrittenCall | None:
    """Write a test's call as code, if it needs no object and its arguments are plain data."""
    code = subject.new
    if call.arguments is None or code.kind not in (
        "function",
        "static method",
        "class method",
        "constructor",
    ):
        return None
    node: Function = code.node
    parameters = parameters_of(node)[code.kind in ("class method", "constructor") :]
    codes = {name: value for name, (_, value) in call.arguments.items()}
    rest = codes.get(node.args.vararg.arg, "") if node.args.vararg else "()"
    keywords = codes.get(node.args.kwarg.arg, "") if node.args.kwarg else "{}"
    positional, by_keyword = [], []
    for parameter, default in parameters:
        value = codes.get(parameter.arg, "")
        is_sentinel = call.arguments.get(parameter.arg, ("", ""))[0] == "object"
        has_keyword = parameter not in node.args.posonlyargs and rest == "()"
        if default and has_keyword and (is_sentinel or _is_same_literal(value, default)):
            continue
        if not value:
            return None
        if parameter in node.args.kwonlyargs or (default and has_keyword):
            by_keyword.append(f"{parameter.arg}={value}")
        else:
            positional.append(value)
    if not (rest and keywords):
        return None
    return WrittenCall(
        "import datetime", "", ", ".join([*positional, f"*{rest}", *by_keyword, f"**{keywords}"])
    )


def _is_same_literal(code: str, default: ast.expr) -> bool:
    return literal_of(default) is not ... and code == repr(literal_of(default))
