"""Finding a function that has no general case: once its examples' answers are taken out, nothing is left."""

import ast
import re
from collections.abc import Sequence

from specloom.core.checks import CheckResult
from specloom.evidence.hard_coding.constants import BASE_CASES, GUARDED, Constants, constants_of, is_fixed
from specloom.evidence.hard_coding.lookups import Branch, Table, lookups_in
from specloom.evidence.hard_coding.new_code import NewCode, Trees
from specloom.python.members import Member
from specloom.python.syntax import Function, mentioned, module_of
from specloom.spec.examples.parser import source_of

FEWEST_TELLING_INPUTS = 4
# A condition with one of these is about more inputs than the one that it names.
HOLDS_FOR_MANY = ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Mod | ast.FloorDiv


def find_mere_lookup(code: NewCode) -> str:
    """Give the first line of a lookup that is all there is to a function, if there is one.

    Each branch and table entry that spells out an example's arguments is taken out, and the rest is run.
    The function is a mere lookup if that changes no other input's result, and no example checks what is left.
    """
    for subject in code.subjects:
        arguments = code.given.arguments_of(subject.own_name)
        remover, rest = (
            _Remover(code, [call for calls in arguments for call in calls if call]),
            code.parse_afresh(),
        )
        for member in code.members_behind(subject) if code.is_delivered else code.members:
            remover.take_out_of(code.node_in(rest, member), member.path)
        if not remover.removed or remover.has_other_keys:
            continue
        # Real code is full of branches on None or 0. Those that go on to compute aren't worth a run.
        if (
            code.is_delivered
            and not remover.has_answers
            and all(call <= BASE_CASES for call in remover.removed)
        ):
            continue
        results = code.run_examples(rest)
        if not code.is_broken_by(results):
            continue
        answers = _answers_elsewhere(code, subject, rest, remover.keys)
        if answers is not None and _is_nothing_left(code, subject, remover.removed, results, answers):
            return remover.first_line
    return ""


def _answers_elsewhere(
    code: NewCode, subject: Member, rest: Trees, keys: Sequence[Constants]
) -> list[str] | None:
    """List the function's results on ordinary inputs that are no example's. A crash gives an empty one.

    Returns None if `rest` differs from the function on any of them.
    """
    evidence = code.evidence_for(subject)
    if not evidence:
        return []
    others = {}
    for probe, observation in evidence.seen:
        constants = constants_of(module_of(f"{probe.call.setup}\n{probe.call.expression}"))
        is_ordinary = observation.reached and not (probe.is_edge or observation.varies)
        if is_ordinary and not any(key <= constants for key in keys):
            others[probe.call] = observation
    observations = code.observe(rest, evidence, list(others)) if others else ()
    for without, whole in zip(observations, others.values(), strict=True):
        if without.state != "untried" and without.behaviour != whole.behaviour:
            return None
    return [whole.result if whole.state == "returned" else "" for whole in others.values()]


def _is_nothing_left(
    code: NewCode,
    subject: Member,
    removed: Sequence[Constants],
    results: Sequence[CheckResult],
    answers: Sequence[str],
) -> bool:
    """Judge what is left by its `results` on the examples, and its `answers` for other inputs."""
    arguments = code.given.arguments_of(subject.own_name)
    passing = [
        (example, calls)
        for example, calls, result in zip(code.task.examples, arguments, results, strict=True)
        if result.passed
    ]
    assert isinstance(subject.node, Function)
    has_state = (subject.owners or code.task.owner) and {"self", "cls"} & mentioned(*subject.node.body)
    distinct = set(answers) - {""}
    if len(answers) >= FEWEST_TELLING_INPUTS and len(distinct) < 2 and not has_state:
        if passing and all(map(code.given.is_asked_for, removed)):
            return False
        if distinct.isdisjoint({"True", "False"}):
            return True
        # A predicate may well list what it is true for. It has no reason to list the rest too.
        return any(call in removed for _, calls in passing for call in calls)
    if code.old_version(subject) and all(map(code.given.is_asked_for, removed)):
        # The request was for these very cases, so it needn't come with a check of the others.
        return False
    telling = {frozenset(call) for call in removed if call - BASE_CASES}
    # Beside several such cases, a small example that passes is likely to do so by chance.
    weak = BASE_CASES if len(telling) > 1 else GUARDED
    is_checked = any(
        any(call - weak for call in calls) and "raises(" not in source_of(example)
        for example, calls in passing
    )
    return bool(telling) and not is_checked


class _Remover:
    """Takes out the new branches and table entries that spell out all the arguments of some call."""

    def __init__(self, code: NewCode, keys: Sequence[Constants]) -> None:
        self._code = code
        self.keys = keys
        self.removed: list[Constants] = []
        self.first_line = ""
        # Something that was taken out had a fixed value to give, other than None.
        self.has_answers = False
        self._is_table_larger = False
        # Conditions without their constants.
        self._forms_removed: set[str] = set()
        self._forms_kept: set[str] = set()

    @property
    def has_other_keys(self) -> bool:
        """Whether a table or a chain of branches goes beyond the examples, as one of the months would."""
        return self._is_table_larger or bool(self._forms_removed & self._forms_kept)

    def take_out_of(self, statement: ast.stmt, path: str) -> None:
        for lookup in lookups_in(statement):
            if isinstance(lookup, Branch):
                line = lookup.condition.lineno
                self._take_out_branch(lookup)
            else:
                line = lookup.node.lineno
                self._take_out_entries(lookup)
            if self.removed and not self.first_line:
                self.first_line = self._code.line_at(path, line)

    def _take_out_branch(self, branch: Branch) -> None:
        condition = branch.condition
        parts: Sequence[ast.AST] = [condition]
        if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
            parts = condition.values
        narrow = [
            part for part in parts if not any(isinstance(node, HOLDS_FOR_MANY) for node in ast.walk(part))
        ]
        form = re.sub(r"Constant\(.*?\)", "", ast.dump(condition))
        if not self._code.is_old(condition) and self._note_calls_named(*narrow):
            self._forms_removed.add(form)
            self.has_answers |= branch.fixed_answer() not in (None, {"None"})
            branch.take_out()
        elif constants_of(condition) - BASE_CASES:
            self._forms_kept.add(form)

    def _take_out_entries(self, table: Table) -> None:
        entries, kept = table.entries, []
        is_computed = self._code.task.kind == "change" and not is_fixed(table.node)
        if is_computed or any(map(self._code.is_old, table.distinctive_keys)):
            return
        has_others = False
        for position, entry in enumerate(entries):
            if not self._note_calls_named(entry):
                kept.append(position)
                constants = constants_of(entry)
                has_others = has_others or not constants or bool(constants - BASE_CASES)
        if len(kept) < len(entries):
            self._is_table_larger |= has_others
            self.has_answers |= is_fixed(table.node)
        table.keep_only(kept)

    def _note_calls_named(self, *nodes: ast.AST) -> bool:
        """Add to `removed` the calls whose arguments are all in these nodes, and say if there are any."""
        constants = constants_of(*nodes)
        named = [key for key in self.keys if key <= constants]
        self.removed += named
        return bool(named)
