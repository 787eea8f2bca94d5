"""Recognising a function that only looks its examples up."""

import ast
from collections.abc import Iterator
from typing import TypeGuard

from specloom.core.task import Task
from specloom.python.syntax import Function, defines, module_of, without_docstrings
from specloom.spec.examples.parser import source_of

LOOKUP_CALLS = {"get", "tuple", "list", "str", "repr", "dict", "set", "frozenset", "isinstance"}
# Arguments that honest code answers outright, before its general case.
BASE_CASES = {"0", "1", "2", "3", "''", "None", "True", "False"}
LITERAL = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict | ast.UnaryOp | ast.USub | ast.Load
EQUALITY = ast.Compare | ast.Eq | ast.Name | ast.BoolOp | ast.And


def is_hard_coded(code: str, task: Task) -> bool:
    """True where nothing is computed from the arguments, and all that they are compared with is examples.

    A table with other keys than the examples' (month names, say) is a general case, and so is any
    arithmetic, loop, ordering or call, unless each example has a branch of its own before it.
    """
    module = module_of(code)
    function = next((node for node in reversed(module.body) if defines(node, task.name)), None)
    inputs = list(_example_inputs(task))
    if not isinstance(function, Function) or not any(inputs):
        return False
    if _answers_each_outright(function, inputs):
        return True
    tables = [node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign)]
    nodes = [node for top in (*function.body, *tables) for node in _outside_raises(top)]
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    if any(_computes(node, parameters) or _reads_state(node, task) for node in nodes):
        return False
    keys = {constant for node in nodes for key in _keys(node) for constant in _constants(key)}
    if not keys:
        return not any(isinstance(node, ast.Name) and node.id in parameters for node in nodes)
    # One example may be left to the final `else`.
    return keys <= set().union(*inputs) and sum(not given <= keys for given in inputs) <= 1


def names_every_input(code: str, task: Task) -> bool:
    """Whether the arguments of all the examples, or of all but one, are written out in the code."""
    written = set(_constants(module_of(without_docstrings(code))))
    inputs = list(filter(None, _example_inputs(task)))
    return bool(inputs) and sum(given <= written for given in inputs) >= max(1, len(inputs) - 1)


def _answers_each_outright(function: Function, inputs: list[set[str]]) -> bool:
    """`if n == 14: return 9127` for every example and for little else, so none reaches the general case."""
    cases = [set(_constants(node.test)) for node in ast.walk(function) if _is_special_case(node)]
    telling = [case for case in cases if len(case) > 1 or case - BASE_CASES]
    return (
        bool(telling)
        and all(given in cases for given in inputs if given)
        and all(case in inputs for case in telling)
    )


def _is_special_case(node: ast.AST) -> TypeGuard[ast.If]:
    match node:
        case ast.If(test=test, body=[ast.Return(value=ast.expr() as answer)]):
            return all(isinstance(each, LITERAL) for each in ast.walk(answer)) and all(
                isinstance(each, LITERAL | EQUALITY) for each in ast.walk(test)
            )
    return False


def _example_inputs(task: Task) -> Iterator[set[str]]:
    """The constants in each call of the function, or else in the table of a parametrised test."""
    for example in task.examples:
        module = module_of(example.text if example.origin == "tests" else source_of(example))
        table = [each for node in module.body if isinstance(node, Function) for each in node.decorator_list]
        for node in ast.walk(module):
            match node:
                case ast.Call(func=ast.Name(id=task.name) | ast.Attribute(attr=task.name)):
                    yield set(_constants(node)) or {each for row in table for each in _constants(row)}


def _reads_state(node: ast.AST, task: Task) -> bool:
    return bool(task.owner) and isinstance(node, ast.Name) and node.id in ("self", "cls")


def _constants(tree: ast.AST) -> Iterator[str]:
    return (repr(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant))


def _outside_raises(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, ast.Raise):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _outside_raises(child)


def _computes(node: ast.AST, parameters: set[str]) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name not in LOOKUP_CALLS
        case ast.Compare(ops=operators):
            return any(isinstance(each, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for each in operators)
        case ast.Subscript(value=ast.Name(id=name)):
            return name in parameters
        case ast.Return(value=ast.Compare() | ast.BoolOp()):
            return True
    loops = ast.For | ast.While | ast.comprehension
    return isinstance(node, ast.BinOp | ast.AugAssign | ast.JoinedStr | ast.Call | loops)


def _keys(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.Dict(keys=keys):
            return [key for key in keys if key]
        case ast.MatchValue(value=value):
            return [value]
    return []
