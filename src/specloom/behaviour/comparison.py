"""The comparison of two versions, from the files that differ to a `Change` for each definition.

    edits -> subjects -> the tests' calls -> starts -> search -> confirm -> conclusions
                                                         ^__________|

Both sides make the same calls, in runs that know nothing of each other. A call that differs is made again on
each side, so that what a clock or chance caused is dropped.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from specloom.behaviour.conclusions import Conclusions
from specloom.behaviour.edits import Edit, Edits
from specloom.behaviour.hints import Hints, add_seen_values
from specloom.behaviour.ledger import CallTrial, Ledger
from specloom.behaviour.mismatches import Rules
from specloom.behaviour.observations import SideReport, read_report
from specloom.behaviour.plans import LoneRequest, Order, Planner, Sides
from specloom.behaviour.starts import MOST_WAYS, Start, StartChooser, SuiteRun
from specloom.behaviour.subjects import NEW, OLD, CallSubject, Side, Subjects
from specloom.behaviour.surfaces import Surfaces
from specloom.behaviour.users import Users
from specloom.core.behaviour import Change
from specloom.core.cached import cached_property
from specloom.inputs.starting_calls import WrittenCall, read_call, starting_calls
from specloom.python.codebase import Codebase
from specloom.workers.threads import in_background

# CPU time for one side's search: for any change, first and then again, and for each of its functions.
SECONDS_TO_SEARCH, SECONDS_TO_SEARCH_FURTHER, SECONDS_FOR_A_FUNCTION = 0.5, 1.0, 0.3
CALLS_FOR_A_FUNCTION, FEWEST_CALLS = 1_500, 24
GENERATED_STARTS, FEWEST_GENERATED, GENERATED_IN_ALL = 6, 3, 200
MOST_ROUNDS, MOST_PARENTS, MOST_ENTRANCES = 4, 4, 2


class VersionComparison:
    """Compares two versions of a project. `paths` are the files that differ.

    The edits of a file that isn't wanted get no calls of their own.
    """

    def __init__(
        self,
        old: Codebase,
        new: Codebase,
        paths: Sequence[str],
        sides: Sides,
        is_wanted: Callable[[str], bool] = lambda path: True,
    ) -> None:
        self.edits = Edits(Users(old), Users(new), paths)
        self.subjects = Subjects(self.edits, is_wanted)
        self.planner = Planner(self.subjects)
        self.trials = Ledger(Rules(self.edits.renamed))
        self.starts: list[Start] = []
        self._sides, self._surfaces = sides, Surfaces(self.edits)
        self._generated: dict[CallSubject, list[WrittenCall]] = {}
        self._seconds = self._end = 0.0

    def prepare(self, examples: Sequence[str] = ()) -> None:
        """Read the code for inputs. This needs no test, so it can go on while the suites run."""
        compared = [subject for subject in self.subjects.all if subject.is_compared]
        count = max(FEWEST_GENERATED, min(GENERATED_STARTS, GENERATED_IN_ALL // max(1, len(compared))))
        for subject in compared:
            self._add_hints(subject)
            if not subject.old.is_closure:
                # The old version's callers are what must keep working.
                own_count = count if subject.edit else max(FEWEST_GENERATED, count // 2)
                self._generated[subject] = starting_calls(
                    self.edits.old.codebase, subject.old.member, examples, own_count
                )

    def compare(
        self, runs: tuple[SuiteRun, SuiteRun], proposed: Mapping[str, Sequence[str]], seconds: float
    ) -> None:
        """Make calls until each is settled, or `seconds` pass. `proposed` has more calls by target."""
        self._seconds, self._end = seconds, time.monotonic() + seconds
        chooser = StartChooser(runs, self.subjects.statements)
        self._run_round(self._first_orders(chooser, proposed), describes_names=True)
        in_doubt = self._edits_in_doubt()
        further = [*self._orders_to_search_further(in_doubt), *self._orders_from_entrances(chooser, in_doubt)]
        self.settle([*self._orders_to_settle(), *further])

    def settle(self, orders: Sequence[Order]) -> None:
        """Carry out some orders, and then repeat calls until it is known whether the sides agree."""
        for _ in range(MOST_ROUNDS):
            describes_names = self._surfaces.needs_second_look
            if not (orders or describes_names) or time.monotonic() >= self._end:
                return
            self._run_round(orders, describes_names)
            orders = self._orders_to_settle()

    def conclude(self) -> list[tuple[Edit | None, Change]]:
        """Give each change, with its edit if its own code changed."""
        lack_of_time = (
            f"the limit of {self._seconds:,.0f} s was reached" if time.monotonic() >= self._end else ""
        )
        return Conclusions(self.subjects, self.trials, self._surfaces, lack_of_time).list_changes()

    def run_side(
        self, side: Side, orders: Sequence[Order], seconds: float, describes_names: bool = False
    ) -> SideReport:
        searched = {order.start.subject for order in orders if order.calls}
        functions = sum(self.subjects.share_of(subject) for subject in searched)
        base = SECONDS_TO_SEARCH_FURTHER if self.trials.given else SECONDS_TO_SEARCH
        search_seconds = min(base + SECONDS_FOR_A_FUNCTION * functions, seconds / 3)
        names = self._surfaces.names_to_describe(side) if describes_names else {}
        paths = {*names, *(order.start.subject.on(side).declaration.path for order in orders)}
        modules = {path: self._sides.import_of(path) for path in paths}
        plan = self.planner.plan(side, orders, names, search_seconds, modules)
        return read_report(self._sides.run_side(side, plan, seconds) if paths else [])

    def _run_round(self, orders: Sequence[Order], describes_names: bool) -> None:
        seconds = self._end - time.monotonic()
        old = in_background(lambda: self.run_side(OLD, orders, seconds, describes_names))
        new = self.run_side(NEW, orders, seconds, describes_names)
        self.trials.add_round(self.starts, (old.result(), new))
        if describes_names:
            self._surfaces.add_round((old.result(), new))

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self.subjects)

    def _add_hints(self, subject: CallSubject) -> None:
        self.planner.hints[subject.number] = self._hints.for_subject(subject)
        variables = self._hints.variables_for(subject)
        self.planner.variables[subject.number] = [(variable.path, variable.name) for variable in variables]

    def _first_orders(self, chooser: StartChooser, proposed: Mapping[str, Sequence[str]]) -> list[Order]:
        orders: list[Order] = []
        for subject in self.subjects.all:
            if not subject.is_compared:
                continue
            hints = self.planner.hints
            hints[subject.number] = add_seen_values(hints[subject.number], chooser.values_seen(subject))
            is_public = self.edits.new.is_public(subject.new.declaration)
            generated = self._generated.get(subject, ())
            starts = chooser.choose(subject, generated, is_public, self.subjects.share_of(subject))
            for code in proposed.get(subject.target, ()):
                call = read_call(code, subject.new.member)
                if call:
                    starts.append(Start(subject, 0.1, call))
            orders += map(self._order_search, starts)
        return orders

    def _order_search(self, start: Start) -> Order:
        self.starts.append(start)
        calls = max(FEWEST_CALLS, int(CALLS_FOR_A_FUNCTION * start.weight))
        return Order(len(self.starts) - 1, start, calls=calls)

    def _orders_to_settle(self) -> list[Order]:
        requests: dict[int, list[LoneRequest]] = defaultdict(list)
        for subject in self.subjects.all:
            for number, request in self.trials.requests_for(subject):
                requests[number].append(request)
        return [Order(number, self.starts[number], own) for number, own in requests.items()]

    def _edits_in_doubt(self) -> set[Edit]:
        """Find the edits of which no call has differed so far, and that aren't known to be the same."""
        edits = {edit for edit in self.edits.all if not (edit.proof or self._surfaces.has_same_value(edit))}
        for subject, trials in self.trials.by_subject.items():
            for trial in trials:
                if trial.state == "unconfirmed" and trial.is_plain:
                    edits -= {subject.edit, *subject.uses}
        return edits

    def _orders_from_entrances(self, chooser: StartChooser, edits: set[Edit]) -> list[Order]:
        """Start from the tests' own way into the project, where a text may do what no inner object can."""
        tests: dict[CallSubject, dict[str, None]] = defaultdict(dict)
        for subject in list(self.subjects.all):
            own_edits = [edit for edit in (subject.edit, *subject.uses) if edit and edit in edits]
            for call in chooser.ways_to(subject) if own_edits and not subject.is_entrance else ():
                entrance = self.subjects.add_entrance(call.callers, own_edits)
                if entrance:
                    tests[entrance][call.test] = None
        orders = []
        for entrance in sorted(tests, key=lambda entrance: -len(tests[entrance]))[
            : MOST_ENTRANCES + len(edits) // 2
        ]:
            self._add_hints(entrance)
            own = list(tests[entrance])[:MOST_WAYS]
            weight = self.subjects.share_of(entrance) / len(own)
            orders += [self._order_search(Start(entrance, weight, None, test, entrance)) for test in own]
        return orders

    def _orders_to_search_further(self, edits: set[Edit]) -> list[Order]:
        """Search again for some edits, with other random numbers, where there is more to find."""
        covered: set[int] = set()
        for trials in self.trials.by_subject.values():
            covered.update(*(trial.ran for trial in trials if trial.state in ("agrees", "private")))
        unreached = {one.edit for number, one in enumerate(self.subjects.statements) if number not in covered}
        orders = []
        for subject in self.subjects.all:
            in_doubt = edits.intersection([subject.edit, *subject.uses])
            by_start = defaultdict(list)
            for trial in self.trials.by_subject[subject] if in_doubt else ():
                by_start[trial.number].append(trial)
            for number, own in by_start.items():
                is_unfinished = number in self.trials.cut_short or not unreached.isdisjoint(in_doubt)
                if is_unfinished and any(not trial.first.is_crash for trial in own):
                    orders.append(self._order_further(number, own, bool(unreached & in_doubt)))
        return orders

    def _order_further(self, number: int, trials: Sequence[CallTrial], has_unreached: bool) -> Order:
        """A start whose calls never ran the change gets less time, unless no other's have either."""
        novel = [
            trial
            for trial in trials
            if trial.first.is_new and not (trial.is_doubtful or trial.first.is_crash)
        ]
        novel.sort(key=lambda trial: (-len(trial.ran), trial.obscurity))
        start = self.starts[number]
        if start.subject.edit and not (has_unreached or any(trial.ran for trial in trials)):
            start = replace(start, weight=start.weight / 4)
        return replace(
            self._order_search(start), parents=[trial.first.recipe for trial in novel[:MOST_PARENTS]]
        )
