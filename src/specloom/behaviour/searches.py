"""Deciding where each search starts. The first is narrow, since most differences show at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from specloom.behaviour.edits import Edit
from specloom.behaviour.ledger import CallTrial, Ledger
from specloom.behaviour.plans import Order
from specloom.behaviour.starts import MOST_WAYS, Start, StartChooser
from specloom.behaviour.subjects import CallSubject, Subjects
from specloom.inputs.starting_calls import WrittenCall, read_call

CALLS_FOR_A_FUNCTION, FEWEST_CALLS = 1_500, 24
# The share of a function's usual starts that the first search takes.
FIRST_BREADTH = 0.5
# For one edit: its callers that the first search tries although it is called itself, and its entrances.
FIRST_CALLERS, MOST_ENTRANCES = 2, 2
MOST_REPEATED, MOST_PARENTS = 5, 4


@dataclass
class Searches:
    subjects: Subjects
    ledger: Ledger
    chooser: StartChooser
    generated: Mapping[CallSubject, Sequence[WrittenCall]]
    # Every start so far. An order's number is its start's place here.
    starts: list[Start]
    # Those starts without their weights.
    _used: set[Start] = field(default_factory=set)

    def first(self, proposed: Mapping[str, Sequence[str]]) -> list[Order]:
        """Start from the changed functions. Go through users only for an edit that can't be called itself."""
        starts: list[Start] = []
        for subject in self.subjects.all:
            if subject.edit:
                starts += self._choose(subject, FIRST_BREADTH)
            calls = [read_call(code, subject.new.member) for code in proposed.get(subject.target, ())]
            starts += [Start(subject, 0.1, call) for call in calls if call and subject.is_compared]
        called = {start.subject.edit for start in starts if not start.is_guess}

        edited = {edit.target for edit in self.subjects.edits.all}
        for edit in self.subjects.edits.all:
            users = [user for user in self.subjects.subjects_using(edit) if not user.edit]
            for user in users:
                # One that has only followed a rename gets an entry, which must be true.
                if edit not in called or user.target in edited:
                    starts += self._choose(user, FIRST_BREADTH)
            tested = [
                start for user in users for start in self._choose(user, FIRST_BREADTH)[:1] if start.is_real
            ]
            starts += [replace(start, weight=0.05) for start in tested[:FIRST_CALLERS]]
        return self._order_new(starts)

    def wider(self, edits: set[Edit]) -> list[Order]:
        """Search again for some edits: from the same starts, from more, and from the entrances."""
        orders = self.deeper(edits)
        starts: list[Start] = []
        for subject in self._subjects_for(edits):
            starts += self._choose(subject, 1.0)
        return orders + self._order_new([*starts, *self._starts_at_entrances(edits)])

    def deeper(self, edits: set[Edit]) -> list[Order]:
        """Go on, with other random numbers, from the starts that came nearest to some edits."""
        unreached, orders = self.unreached(), []
        for subject in self._subjects_for(edits):
            has_unreached = not unreached.isdisjoint([subject.edit, *subject.uses])
            if not (subject.edit or has_unreached) and all(map(self.subjects.subjects_of, subject.uses)):
                # What it uses is searched itself.
                continue
            by_start = defaultdict(list)
            for trial in self.ledger.by_subject[subject]:
                if not trial.first.is_crash and (has_unreached or trial.number in self.ledger.cut_short):
                    by_start[trial.number].append(trial)
            nearest = sorted(by_start.values(), key=_nearness, reverse=True)
            count = MOST_REPEATED if subject.edit else 1
            for trials in nearest[:count]:
                start = replace(
                    trials[0].start, weight=self.subjects.share_of(subject) / len(nearest[:count])
                )
                novel = [trial for trial in trials if trial.first.is_new and not trial.is_doubtful]
                novel.sort(key=lambda trial: (-len(trial.ran), trial.obscurity))
                parents = [trial.first.recipe for trial in novel[:MOST_PARENTS]]
                orders.append(replace(self._order(start), parents=parents))
        return orders

    def unreached(self) -> set[Edit]:
        """Find the edits with a changed statement that no call which seems to agree has run."""
        covered: set[int] = set()
        for trials in self.ledger.by_subject.values():
            covered.update(*(trial.ran for trial in trials if trial.state in ("agrees", "private")))
        return {one.edit for number, one in enumerate(self.subjects.statements) if number not in covered}

    def _subjects_for(self, edits: Collection[Edit]) -> list[CallSubject]:
        return [one for one in self.subjects.all if any(edit in edits for edit in (one.edit, *one.uses))]

    def _choose(self, subject: CallSubject, breadth: float) -> list[Start]:
        is_public = self.subjects.edits.new.is_public(subject.new.declaration)
        generated = self.generated.get(subject, ())
        if not subject.edit:
            # A guess shows little of a mere user, and its module may be a script that nothing else imports.
            generated = [call for call in generated if not call.is_guess] or generated[:1]
        return self.chooser.choose(subject, generated, is_public, self.subjects.share_of(subject), breadth)

    def _starts_at_entrances(self, edits: set[Edit]) -> list[Start]:
        """Start from the tests' own way into the project, where a text may do what no inner object can."""
        tests: dict[CallSubject, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for subject in self._subjects_for(edits):
            own_edits = [edit for edit in (subject.edit, *subject.uses) if edit and edit in edits]
            for call in self.chooser.ways_to(subject):
                entrance = self.subjects.add_entrance(call.callers, own_edits)
                if entrance:
                    tests[entrance][call.test] = self.chooser.focus_of(call)
        starts = []
        busiest = sorted(tests, key=lambda entrance: -len(tests[entrance]))
        for entrance in busiest[: MOST_ENTRANCES + len(edits) // 2]:
            own = list(tests[entrance])[:MOST_WAYS]
            weight = self.subjects.share_of(entrance) / len(own)
            starts += [
                Start(entrance, weight, None, test, entrance, focus=tests[entrance][test]) for test in own
            ]
        return starts

    def _order_new(self, starts: Sequence[Start]) -> list[Order]:
        orders = []
        for start in starts:
            if replace(start, weight=0.0) not in self._used:
                self._used.add(replace(start, weight=0.0))
                orders.append(self._order(start))
        return orders

    def _order(self, start: Start) -> Order:
        self.starts.append(start)
        return Order(
            len(self.starts) - 1, start, calls=max(FEWEST_CALLS, int(CALLS_FOR_A_FUNCTION * start.weight))
        )


def _nearness(trials: Sequence[CallTrial]) -> tuple[int, int]:
    """Count the changed statements that one start's calls ran, and the new ways that they took."""
    ran = {number for trial in trials for number in trial.ran}
    return len(ran), sum(trial.first.is_new for trial in trials)
