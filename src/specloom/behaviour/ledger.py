"""Keeping track of each call that was made, until it is known whether the two versions agree on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from specloom.behaviour.mismatches import Mismatch, Rules, can_be_compared, compare_trees, find_mismatches
from specloom.behaviour.observations import (
    ANY_TYPE,
    EARLIER,
    OTHER_TYPE,
    CallAsCode,
    Observed,
    SideReport,
    Tree,
    key_of,
)
from specloom.behaviour.plans import LoneRequest
from specloom.behaviour.starts import Start
from specloom.behaviour.statements import NEW, OLD, SIDES
from specloom.behaviour.subjects import CallSubject

State = Literal[
    # The two sides gave the same, or steadily gave something else.
    "agrees",
    "differs",
    # It waits to be made on the other side, to be made again, or for later calls to show its private state.
    "one-sided",
    "unconfirmed",
    "private",
    # It shows nothing: the old code gave no answer, or gives another each time.
    "void",
    "noisy",
    # The old code gives the same each time, and the new code doesn't.
    "unsteady",
    # It gives the same on the tests' rows, from other SQL.
    "other query",
]
# In one round, for one subject.
MOST_CONFIRMED, MOST_PRIVATE, MOST_ONE_SIDED, MOST_OF_A_KIND = 16, 24, 24, 4
FIRST_CONFIRMED, REPEATS = 6, 2
# A call is made in a search, then for its later calls, and then to confirm what those showed.
MOST_ROWS = 3


@dataclass(eq=False)
class CallTrial:
    """One call, and all that each side has shown of it."""

    number: int
    start: Start
    # For each side, its rows in the order of the rounds.
    rows: tuple[list[Observed], list[Observed]] = field(default_factory=lambda: ([], []))
    state: State = "one-sided"
    mismatches: Sequence[Mismatch] = ()
    # How large the start's arguments are, and whether it was called without its decorators.
    size: int = 0
    is_bare: bool = False
    times_asked: int = 0

    @property
    def first(self) -> Observed:
        return (self.rows[OLD] or self.rows[NEW])[0]

    @property
    def ran(self) -> frozenset[int]:
        return frozenset().union(*(row.ran for rows in self.rows for row in rows))

    @property
    def ran_around(self) -> frozenset[int]:
        return frozenset().union(*(row.ran_around for rows in self.rows for row in rows))

    @property
    def is_evidence(self) -> bool:
        """Whether it speaks for the two versions being the same. Two that crash alike show nothing."""
        return self.state == "agrees" and not self.first.is_crash

    @property
    def is_mixed(self) -> bool:
        """Whether changed code ran in the calls around it, so that a difference may be theirs."""
        return bool(self.ran_around - self.ran)

    @property
    def is_doubtful(self) -> bool:
        """Whether nothing says that the code is meant to take such an input."""
        if self.first.doubt == ANY_TYPE:
            return not all(rows and rows[0].ended == "returned" for rows in self.rows)
        return self.first.doubt >= OTHER_TYPE or (self.start.is_guess and self.first.is_crash)

    @property
    def is_plain(self) -> bool:
        """Whether a difference in it would count as it stands."""
        return not (self.is_doubtful or self.is_mixed)

    @property
    def has_earlier_call(self) -> bool:
        return any(path[:1] == [EARLIER] for path, _, _ in self.first.recipe)

    @property
    def written(self) -> CallAsCode | None:
        return next((row.written for rows in self.rows for row in rows if row.written), None)

    @property
    def obscurity(self) -> tuple[object, ...]:
        """Lower for a call that shows more plainly what a user would meet."""
        recipe, mismatch = self.first.recipe, next(iter(self.mismatches), None)
        crashes = sum(rows[0].is_crash or rows[0].ended in ("hung", "died") for rows in self.rows if rows)
        is_indirect = bool(mismatch and (mismatch.later or mismatch.aspect == "sharing"))
        length = self.size + sum(len(code) for _, code, _ in recipe) * 4 + 40 * len(recipe)
        return (
            self.is_doubtful,
            self.is_mixed,
            crashes,
            self.first.doubt > 1,
            is_indirect,
            bool(recipe),
            length,
        )


class Ledger:
    """All the calls of one comparison."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._trials: dict[tuple[int, str], CallTrial] = {}
        self.by_subject: dict[CallSubject, list[CallTrial]] = defaultdict(list)
        # The arguments of each start, by its number.
        self.given: dict[int, Mapping[str, Tree]] = {}
        # The places inside a subject's results and objects where the old code varies, such as a timestamp.
        self._noisy: dict[CallSubject, set[tuple[object, ...]]] = defaultdict(set)
        # The starts whose search ended for lack of time.
        self.cut_short: set[int] = set()
        # The subjects that a test calls with other arguments on the two sides.
        self.given_otherwise: set[CallSubject] = set()
        # The tests that make other calls on the two sides, as one that draws its steps at random does.
        self.wandering_tests: set[str] = set()
        # By the start's number: the pairs of public values that were unlike in its objects before the call.
        self._unlike_before: dict[int, list[tuple[Tree, Tree]]] = {}

    def add_round(self, starts: Sequence[Start], reports: tuple[SideReport, SideReport]) -> None:
        self.cut_short |= reports[OLD].cut_short | reports[NEW].cut_short
        touched = []
        for number in sorted(reports[OLD].given.keys() & reports[NEW].given.keys()):
            start = starts[number]
            unlike = self._compare_arguments(start, reports[OLD].given[number], reports[NEW].given[number])
            if any(self._makes_another_call(start, mismatch) for mismatch in unlike):
                self.given_otherwise.add(start.subject)
                continue
            self._unlike_before[number] = [(one.old, one.new) for one in unlike if not one.is_private]
            self.given[number] = reports[OLD].given[number]
            size = len(str(reports[OLD].given[number]))
            for side in SIDES:
                for key, row in reports[side].rows[number].items():
                    if (number, key) not in self._trials:
                        is_bare = any(number in report.bare for report in reports)
                        self._trials[number, key] = CallTrial(number, start, size=size, is_bare=is_bare)
                        self.by_subject[start.subject].append(self._trials[number, key])
                    self._trials[number, key].rows[side].append(row)
                    touched.append(self._trials[number, key])
        noise_before = {subject: len(places) for subject, places in self._noisy.items()}
        for trial in dict.fromkeys(touched):
            self._judge(trial)
        for subject, places in list(self._noisy.items()):
            if len(places) > noise_before.get(subject, 0):
                for trial in self.by_subject[subject]:
                    self._judge(trial)

    def requests_for(self, subject: CallSubject) -> Iterator[tuple[int, LoneRequest]]:
        """Choose the calls to make again, each with its start's number."""
        for trial in self._choose_to_repeat(subject):
            trial.times_asked += 1
            asks_later = trial.state == "private" or any(mismatch.later for mismatch in trial.mismatches)
            is_confirmation = trial.state == "unconfirmed"
            repeats = REPEATS if is_confirmation else 1
            yield trial.number, LoneRequest(trial.first.recipe, repeats, asks_later, writes=is_confirmation)

    def _choose_to_repeat(self, subject: CallSubject) -> list[CallTrial]:
        trials = self.by_subject[subject]
        differing = [trial for trial in trials if trial.state == "differs"]
        if any(trial.is_plain for trial in differing) or self.is_noise_alone(subject):
            return []
        waiting = defaultdict(list)
        for trial in trials:
            # One that was asked for in a run that broke down gets another turn.
            if min(map(len, trial.rows)) < MOST_ROWS and trial.times_asked < MOST_ROWS:
                waiting[trial.state].append(trial)
        covered = _run_by(trial for trial in trials if trial.state == "agrees")

        # A doubtful input is worth confirming only for statements that nothing better has run.
        alike = [trial for trial in trials if trial.state in ("agrees", "private") and not trial.is_doubtful]
        settled = _run_by([*alike, *differing])
        suspects = [trial for trial in waiting["unconfirmed"] if not trial.is_doubtful or trial.ran - settled]
        if len(differing) >= FIRST_CONFIRMED:
            suspects = [trial for trial in suspects if trial.is_plain or trial.ran - settled]
        # A true difference is confirmed at the first try. Where some were noise, more are tried at once.
        has_met_noise = any(trial.state in ("noisy", "void") and trial.times_asked for trial in trials)
        chosen = _spread(suspects, MOST_CONFIRMED if has_met_noise else FIRST_CONFIRMED, covered)
        if any(trial.is_plain for trial in chosen):
            return chosen

        private = waiting["private"]
        if sum(trial.state == "agrees" for trial in trials if trial.times_asked) >= MOST_PRIVATE // 2:
            private = [trial for trial in private if trial.ran - covered]
        novel = [
            trial
            for trial in waiting["one-sided"]
            if trial.first.is_new and trial.ran and not trial.times_asked
        ]
        return [*chosen, *_spread(private, MOST_PRIVATE, covered), *_spread(novel, MOST_ONE_SIDED, covered)]

    def is_noise_alone(self, subject: CallSubject) -> bool:
        """Tell whether so many of a subject's differences were noise that the rest may pass for it."""
        trials = self.by_subject[subject]
        noisy = sum(trial.state == "noisy" for trial in trials)
        return noisy >= MOST_CONFIRMED and not any(trial.state == "differs" for trial in trials)

    def _compare_arguments(
        self, start: Start, old: Mapping[str, Tree], new: Mapping[str, Tree]
    ) -> list[Mismatch]:
        """Find where a test passed something else on the two sides."""
        unlike: list[Mismatch] = []
        for name in old.keys() & new.keys() if start.test is not None else ():
            unlike += compare_trees(old[name], new[name], Mismatch("change", name, None, None), self._rules)
        return unlike

    def _makes_another_call(self, start: Start, mismatch: Mismatch) -> bool:
        """What is unlike inside an object may be the same state in another form, if the test did the same."""
        if _may_be_noise(mismatch):
            return False
        is_inside_object = "." in mismatch.path
        is_on_both_sides = None not in (mismatch.old, mismatch.new)
        return not is_inside_object or (is_on_both_sides and start.test in self.wandering_tests)

    def _judge(self, trial: CallTrial) -> None:
        olds, news = trial.rows
        if not (olds and news):
            return
        old, new, subject = olds[-1], news[-1], trial.start.subject
        # Nobody is promised how code crashes on what it was never meant to take.
        if not can_be_compared(old, new) or (old.is_crash and new.is_crash and trial.is_doubtful):
            trial.state = "void"
            return
        # A call that only hands back what was unlike before it isn't the cause.
        unlike_before = self._unlike_before[trial.number]
        found = [
            one for one in find_mismatches(old, new, self._rules) if (one.old, one.new) not in unlike_before
        ]
        old_noise = self._noise_in(olds)
        self._noisy[subject].update(place for place in old_noise if _is_inner(place))
        noise = old_noise | self._noisy[subject]
        steady = [mismatch for mismatch in found if mismatch.place not in noise]
        public = [mismatch for mismatch in steady if not mismatch.is_private]
        is_repeated = len(olds) > 1 and len(news) > 1 and bool(old.repeats or old.ended == "hung")
        was_asked_twice = sum(row.later is not None for row in olds) > 1
        new_noise = self._noise_in(news) - noise
        confirmed = [
            mismatch
            for mismatch in public
            if is_repeated and mismatch.place not in new_noise and (was_asked_twice or not mismatch.later)
        ]
        trial.mismatches = confirmed or public or steady
        if confirmed:
            trial.state = "differs"
        elif any(not _is_inner(place) for place in old_noise):
            trial.state = "noisy"
        elif public and not (is_repeated and all(mismatch.place in new_noise for mismatch in public)):
            trial.state = "unconfirmed"
        elif new_noise and len(olds) > 1:
            # In a search, an earlier call may have left something behind, or the machine been busy.
            trial.state = "unsteady" if self._noise_in(news[1:]) - noise else "void"
        elif old.queries != new.queries:
            trial.state = "other query"
        elif old.later is not None:
            trial.state = "agrees" if not steady or _shows_state(old) else "void"
        elif steady or (subject.shows_class and not old.recipe):
            trial.state = "private"
        else:
            trial.state = "agrees"

    def _noise_in(self, rows: Sequence[Observed]) -> set[tuple[object, ...]]:
        """Find where one side's own observations of a call differ."""
        rows = [one for row in rows for one in (row, *row.repeats) if one.ended not in ("hung", "unmade")]
        places: set[tuple[object, ...]] = set()
        for row in rows[:-1]:
            places.update(
                found.place for found in find_mismatches(row, rows[-1], Rules()) if not found.is_private
            )
        return places


def _run_by(trials: Iterable[CallTrial]) -> set[int]:
    return {number for trial in trials for number in trial.ran}


def _is_inner(place: tuple[object, ...]) -> bool:
    """Tell whether a place is only a part of what a call gives, so that the rest still shows something."""
    aspect, path, later = place
    return bool(later) or aspect in ("change", "effect") or (aspect == "result" and path != "result")


def _may_be_noise(mismatch: Mismatch) -> bool:
    """A time or a random name is another in each run. Confirming a difference tells whether it matters."""
    texts = [tree for tree in (mismatch.old, mismatch.new) if isinstance(tree, str)]
    is_long_text = (
        len(texts) == 2 and all(len(text) > 12 for text in texts) and abs(len(texts[0]) - len(texts[1])) < 9
    )
    return is_long_text or (isinstance(mismatch.old, float) and isinstance(mismatch.new, float))


def _shows_state(observed: Observed) -> bool:
    """Tell whether any later call gave an answer that could depend on private state."""
    return any(answer.ended == "returned" for _, answer in observed.later or ())


def _spread(trials: Sequence[CallTrial], count: int, covered: set[int]) -> list[CallTrial]:
    """Pick the plainest calls of each sort, and those that run changed statements which no other has."""
    chosen: list[CallTrial] = []
    taken: dict[object, int] = defaultdict(int)
    covered = set(covered)
    ranked = sorted(trials, key=lambda trial: (not trial.ran, trial.obscurity, key_of(trial.first.recipe)))
    for trial in ranked:
        ends = tuple(rows[-1].ended for rows in trial.rows if rows)
        sort = (trial.ran, ends, frozenset(mismatch.place for mismatch in trial.mismatches[:8]))
        if trial.ran - covered or (taken[sort] < MOST_OF_A_KIND and len(chosen) < count):
            chosen.append(trial)
            taken[sort] += 1
            covered |= trial.ran
    others = [trial for trial in ranked if trial not in chosen]
    return [*chosen, *others[:: 1 + len(others) // count]][: max(count, len(chosen))]
