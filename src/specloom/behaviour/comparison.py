"""The comparison of two versions, from the files that differ to a `Change` for each definition.

    edits -> subjects -> the tests' calls -> starts -> search -> confirm -> conclusions
                                                         ^__________|

Both sides make the same calls, in runs that know nothing of each other. A call that differs is made again on
each side, so that what a clock or chance caused is dropped.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from specloom.behaviour.conclusions import Conclusions
from specloom.behaviour.edits import Edit, Edits
from specloom.behaviour.hints import Hints, add_seen_values, add_texts
from specloom.behaviour.ledger import Ledger
from specloom.behaviour.literals import texts_in_values
from specloom.behaviour.mismatches import Rules
from specloom.behaviour.observations import SideReport, read_report
from specloom.behaviour.plans import LoneRequest, Order, Planner, Sides
from specloom.behaviour.searches import Searches
from specloom.behaviour.starts import Start, StartChooser, SuiteRun, find_wandering_tests
from specloom.behaviour.statements import NEW, OLD, Side
from specloom.behaviour.subjects import CallSubject, Subjects
from specloom.behaviour.surfaces import Surfaces
from specloom.behaviour.users import Users
from specloom.core.behaviour import Change
from specloom.core.cached import cached_property
from specloom.inputs.starting_calls import WrittenCall, docstring_examples, starting_calls
from specloom.python.codebase import Codebase
from specloom.workers.threads import in_background

# CPU time for one side: for the first, the wider and the deeper search, and for each function in any of them.
SECONDS_TO_SEARCH, SECONDS_FOR_A_FUNCTION = (0.5, 1.0, 2.0), 0.3
GENERATED_STARTS, FEWEST_GENERATED, GENERATED_IN_ALL = 6, 3, 200
MOST_ROUNDS = 4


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
        self._searches_made = 0

    def prepare(self, examples: Sequence[str] = ()) -> None:
        """Read the code for inputs. This needs no test, so it can go on while the suites run."""
        compared = [subject for subject in self.subjects.all if subject.is_compared]
        count = max(FEWEST_GENERATED, min(GENERATED_STARTS, GENERATED_IN_ALL // max(1, len(compared))))
        for subject in compared:
            self._add_hints(subject)
            if not subject.old.is_closure:
                own_count = count if subject.edit else max(FEWEST_GENERATED, count // 2)
                self._generated[subject] = self._write_calls(subject, examples, own_count)

    def compare(
        self, runs: tuple[SuiteRun, SuiteRun], proposed: Mapping[str, Sequence[str]], seconds: float
    ) -> None:
        """Make calls until each is settled, or `seconds` pass. `proposed` has more calls by target."""
        self._seconds, self._end = seconds, time.monotonic() + seconds
        chooser = StartChooser(runs, self.subjects.statements)
        self.trials.wandering_tests = find_wandering_tests(runs)
        for subject in self.subjects.all:
            if subject.is_compared:
                hints = self.planner.hints[subject.number]
                self.planner.hints[subject.number] = add_seen_values(hints, chooser.values_seen(subject))
        searches = Searches(self.subjects, self.trials, chooser, self._generated, self.starts)
        self._run_round(searches.first(proposed), describes_names=True)
        self._add_values_to_hints()
        widened = self._edits_in_doubt()
        self.settle([*self._orders_to_settle(), *searches.wider(widened)])
        # What looked like a difference may have been noise.
        self.settle(searches.wider(self._edits_in_doubt() - widened))
        self.settle(searches.deeper(self._edits_in_doubt() & searches.unreached()))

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
        base = SECONDS_TO_SEARCH[min(self._searches_made, len(SECONDS_TO_SEARCH) - 1)]
        search_seconds = min(base + SECONDS_FOR_A_FUNCTION * functions, seconds / 3)
        names = self._surfaces.names_to_describe(side) if describes_names else {}
        paths = {*names, *(order.start.subject.on(side).called_as.path for order in orders)}
        modules = {path: self._sides.import_of(path) for path in paths}
        plan = self.planner.plan(side, orders, names, search_seconds, modules)
        return read_report(self._sides.run_side(side, plan, seconds) if paths else [])

    def _write_calls(self, subject: CallSubject, examples: Sequence[str], count: int) -> list[WrittenCall]:
        examples = [*examples, *_added_examples(subject)]
        if subject.old.override:
            # It overrides the old function, but only for the objects of its own class.
            return starting_calls(self.edits.new.codebase, subject.new.member, examples, count)
        # The old version's callers are what must keep working.
        return starting_calls(self.edits.old.codebase, subject.old.member, examples, count)

    def _run_round(self, orders: Sequence[Order], describes_names: bool) -> None:
        seconds = self._end - time.monotonic()
        for order in orders:
            if order.start.subject.number not in self.planner.hints:
                self._add_hints(order.start.subject)
        old = in_background(lambda: self.run_side(OLD, orders, seconds, describes_names))
        new = self.run_side(NEW, orders, seconds, describes_names)
        self._searches_made += any(order.calls for order in orders)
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

    def _add_values_to_hints(self) -> None:
        """A changed value that is computed on import shows what to try only once it has been seen."""
        for edit in self.edits.all:
            texts = texts_in_values(self._surfaces.value_mismatches(edit)) if not edit.proof else []
            for subject in self.subjects.subjects_using(edit) if texts else ():
                self.planner.hints[subject.number] = add_texts(self.planner.hints[subject.number], texts)

    def _orders_to_settle(self) -> list[Order]:
        requests: dict[int, list[LoneRequest]] = defaultdict(list)
        for subject in self.subjects.all:
            for number, request in self.trials.requests_for(subject):
                requests[number].append(request)
        return [Order(number, self.starts[number], own) for number, own in requests.items()]

    def _edits_in_doubt(self) -> set[Edit]:
        """Find the edits that aren't yet known to differ or to be the same."""
        edits = {edit for edit in self.edits.all if not (edit.proof or self._surfaces.has_same_value(edit))}
        for edit in list(edits):
            if self.edits.new.is_public(edit.latest) and self._surfaces.header_differences(edit):
                edits.remove(edit)
        for subject, trials in self.trials.by_subject.items():
            for trial in trials:
                if trial.state in ("differs", "unconfirmed") and trial.is_plain:
                    edits -= {subject.edit, *subject.uses}
        return edits


def _added_examples(subject: CallSubject) -> list[str]:
    """An example that comes with a change is the likeliest to show it."""
    if not subject.edit:
        return []
    old = docstring_examples(subject.old.member)
    return [example for example in docstring_examples(subject.new.member) if example not in old]
