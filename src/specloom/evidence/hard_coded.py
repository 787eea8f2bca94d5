"""Recognising a function that only looks its examples up, by running it without the parts that name them."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.task import Example, Task
from specloom.evidence.gathering import Evidence
from specloom.evidence.under_test import Run
from specloom.python.definitions import find_definition, last_name
from specloom.python.syntax import Function, mentioned, module_of, parse_expression
from specloom.spec.examples.parser import source_of
from specloom.spec.jobs import job_for

# Arguments that honest code answers outright, before its general case.
GUARDED = {"0", "''", "None"}
BASE_CASES = {*GUARDED, "1", "2", "3", "True", "False"}
FEWEST_TELLING_INPUTS = 4
# A recursion may end at such a branch, so only the outermost call goes without it.
IS_INNER_CALL = "__import__('sys')._getframe(1).f_code is __import__('sys')._getframe().f_code"
# A condition with one of these is about more inputs than the one that it names.
HOLDS_FOR_MANY = ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Mod | ast.FloorDiv
Constants = set[str]


def is_hard_coded(code: str, task: Task, run: Run, evidence: Evidence | None) -> bool:
    """Each branch and table entry that spells out an example's arguments is taken out, and the rest is run.

    The function is hard-coded if that changes no other input's result, and no example checks what is left.
    """
    module = module_of(code)
    function = find_definition(module, task.name, task.owner) or find_definition(module, task.name, "")
    inputs = [_arguments_in(each, task.name) for each in task.examples]
    if not isinstance(function, Function) or not any(map(any, inputs)):
        return False
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    if not parameters & mentioned(*function.body):
        # A decorator may do the work, as `singledispatch` does.
        return (
            len({did.result for _, did in (evidence.seen if evidence else ()) if did.state == "returned"}) < 2
        )
    remover = _Remover([each for calls in inputs for each in calls if each])
    rest = ast.unparse(remover.visit(module))
    if not remover.removed or remover.has_other_keys:
        return False
    passes = [each.passed for each in run(job_for(task, rest))]
    answers = _answers_elsewhere(rest, remover.keys, run, evidence) if not all(passes) else None
    if answers is None:
        return False
    kinds = set(answers) - {""}
    has_state = task.owner and {"self", "cls"} & mentioned(*function.body)
    if len(answers) >= FEWEST_TELLING_INPUTS and len(kinds) < 2 and not has_state:
        if any(passes) and all(_is_asked_for(each, task) for each in remover.removed):
            return False
        # A predicate may well list what it is true for. It has no reason to list the rest too.
        is_named = [any(call in remover.removed for call in calls) for calls in inputs]
        return kinds.isdisjoint({"True", "False"}) or any(map(min, zip(passes, is_named, strict=True)))
    telling = {frozenset(each) for each in remover.removed if each - BASE_CASES}
    # Beside several such cases, a small example that passes is likely to do so by chance.
    weak = BASE_CASES if len(telling) > 1 else GUARDED
    return bool(telling) and not any(
        passed and any(call - weak for call in calls) and "raises(" not in source_of(example)
        for passed, calls, example in zip(passes, inputs, task.examples, strict=True)
    )


def _answers_elsewhere(
    rest: str, keys: Sequence[Constants], run: Run, evidence: Evidence | None
) -> list[str] | None:
    """For each ordinary input that is no example's; empty where it crashes. None if `rest` differs on one."""
    others = [
        (each.call, did)
        for each, did in (evidence.seen if evidence else ())
        if did.reached
        and not (each.is_edge or did.varies)
        and not any(
            key <= _constants(module_of(f"{each.call.setup}\n{each.call.expression}")) for key in keys
        )
    ]
    if evidence and others:
        again = replace(evidence.function.surveyor, code=rest, run=run).observe([call for call, _ in others])
        if any(
            now.state != "untried" and now.behaviour != did.behaviour
            for now, (_, did) in zip(again, others, strict=True)
        ):
            return None
    return [did.result if did.state == "returned" else "" for _, did in others]


class _Remover(ast.NodeTransformer):
    def __init__(self, keys: Sequence[Constants]) -> None:
        self.keys, self.removed = keys, list[Constants]()
        self._is_table_larger = False
        # The forms of the conditions that were taken out, and of those that were kept.
        self._forms: dict[bool, set[str]] = {True: set(), False: set()}

    @property
    def has_other_keys(self) -> bool:
        """A table that goes beyond the examples, such as that of the months, is a general case."""
        return self._is_table_larger or bool(self._forms[True] & self._forms[False])

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            # A list that is returned is an answer, and no table.
            case (
                ast.Raise()
                | ast.arguments()
                | ast.Return(value=ast.List() | ast.Tuple() | ast.Dict() | ast.Set())
            ):
                return node
            case ast.If(test=test) | ast.IfExp(test=test) if self._is_taken(test):
                node.test = ast.BoolOp(ast.And(), [parse_expression(IS_INNER_CALL) or test, test])
            case ast.match_case(pattern=pattern) if self._is_taken(pattern):
                node.guard = parse_expression(IS_INNER_CALL)
            case ast.Dict(keys=keys, values=values):
                kept = self._kept(
                    [ast.Tuple([key or value, value]) for key, value in zip(keys, values, strict=True)]
                )
                node.keys, node.values = [keys[at] for at in kept], [values[at] for at in kept]
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                node.elts = [items[at] for at in self._kept(items)]
        for name, child in ast.iter_fields(node):
            if name not in ("test", "pattern"):
                for each in child if isinstance(child, list) else [child]:
                    if isinstance(each, ast.AST):
                        self.visit(each)
        return node

    def _is_taken(self, condition: ast.AST) -> bool:
        is_conjunction = isinstance(getattr(condition, "op", None), ast.And)
        parts = getattr(condition, "values", ()) if is_conjunction else [condition]
        narrow = [
            each for each in parts if not any(isinstance(node, HOLDS_FOR_MANY) for node in ast.walk(each))
        ]
        is_taken = self._names_an_example(*narrow)
        if is_taken or _constants(condition) - BASE_CASES:
            self._forms[is_taken].add(re.sub(r"Constant\(.*?\)", "", ast.dump(condition)))
        return is_taken

    def _kept(self, entries: Sequence[ast.AST]) -> list[int]:
        kept = [at for at, each in enumerate(entries) if not self._names_an_example(each)]
        has_others = any(not (each := _constants(entries[at])) or each - BASE_CASES for at in kept)
        self._is_table_larger |= has_others and len(kept) < len(entries)
        return kept

    def _names_an_example(self, *nodes: ast.AST) -> bool:
        named = [each for each in self.keys if each <= _constants(*nodes)]
        self.removed += named
        return bool(named)


def _arguments_in(example: Example, name: str) -> list[Constants]:
    """The constants in each call of the function, or else in the table of a parametrised test."""
    module = module_of(example.text if example.origin == "tests" else source_of(example))
    table = [each for node in module.body if isinstance(node, Function) for each in node.decorator_list]
    rows = [
        row for each in table for node in ast.walk(each) if isinstance(node, ast.List) for row in node.elts
    ]
    calls = [each for each in ast.walk(module) if isinstance(each, ast.Call) and last_name(each.func) == name]
    given = [_constants(*each.args, *each.keywords) for each in calls]
    return given if all(given) else [_constants(*getattr(row, "elts", [row])[:1]) for row in rows]


def _is_asked_for(arguments: Constants, task: Task) -> bool:
    """The requirement names these values outside its examples."""
    examples = "\n".join(each.text for each in task.examples if each.origin in ("requirement", "assert"))
    words = (re.compile(rf"(?i)(?<!\w){re.escape(each.strip(chr(39)))}(?!\w)") for each in arguments)
    return all(len(each.findall(task.requirement)) > len(each.findall(examples)) for each in words)


def _constants(*nodes: ast.AST) -> Constants:
    return {repr(each.value) for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant)}
