"""Finding a function whose answers don't come from its arguments: it has only one, or deals them in turn."""

import ast
from collections.abc import Sequence

from specloom.evidence.hard_coding.constants import BASE_CASES, constants_of, is_fixed
from specloom.evidence.hard_coding.new_code import NewCode
from specloom.python.definitions import bound_by, is_filler, last_name
from specloom.python.members import Member
from specloom.python.syntax import Function, mentioned, parse_expression

RECEIVERS = {"self", "cls"}
CALL_TWICE = "lambda f: lambda *args, **kwargs: (f(*args, **kwargs), f(*args, **kwargs))[1]"


def find_constant_answer(code: NewCode) -> str:
    """Give the line at which a function answers every argument alike, if one does."""
    for member in code.members:
        if not isinstance(function := member.node, Function):
            continue
        is_own = member in code.subjects and member.own_name == code.task.name
        if is_own and not _parameters_of(function) & mentioned(*function.body):
            # A decorator may do the work, as `singledispatch` does, so only running it can tell.
            evidence = code.evidence_for(member)
            seen = evidence.seen if evidence else ()
            if len({observation.result for _, observation in seen if observation.state == "returned"}) < 2:
                return code.line_at(member.path, function.body[-1].lineno)
        elif code.is_delivered and (answer := _sole_answer(function)) and _is_copied(answer, member, code):
            return code.line_at(member.path, answer.lineno)
    return ""


def find_answers_in_turn(code: NewCode) -> str:
    """Give the line of a list of the evidence's answers that a function hands out by the order of its calls.

    Such a function fails its evidence once each call is made twice, which one that looks them up doesn't.
    """
    for member in code.members:
        if not isinstance(function := member.node, Function) or not _inputs_of(function):
            continue
        line = ""
        if _ignores_arguments(function):
            line = _find_listed_answers(member, code, is_any_enough=True) or _find_returned_answers(
                member, code
            )
        elif _moves_outer_state(function):
            line = _find_listed_answers(member, code, is_any_enough=False)
        if not line:
            continue
        trees = code.parse_afresh()
        copy, decorator = code.node_in(trees, member), parse_expression(CALL_TWICE)
        assert isinstance(copy, Function)
        assert decorator
        copy.decorator_list.append(decorator)
        if code.is_broken_by(code.run_examples(trees)):
            return line
    return ""


def _sole_answer(function: Function) -> ast.expr | None:
    """Give the fixed value that a function returns for all the inputs that it accepts."""
    match _working_part(function):
        case [ast.Return(value=ast.expr() as value), *_] if is_fixed(value) and _inputs_of(function):
            return value
    return None


def _is_copied(answer: ast.expr, member: Member, code: NewCode) -> bool:
    """Tell whether a sole answer is the evidence's. A new method that says only False may be a default."""
    constants, old = constants_of(answer), code.old_version(member)
    if (
        not constants
        or not constants <= code.given.constants | BASE_CASES
        or code.given.is_asked_for(constants)
    ):
        return False
    if isinstance(old, Function):
        return not _sole_answer(old)
    return bool(code.given.telling(constants)) or (member in code.subjects and not member.owners)


def _find_listed_answers(function: Member, code: NewCode, is_any_enough: bool) -> str:
    """Give the line at which new code behind a function lists values of the evidence, and nothing else.

    Unless any such list is enough, it has to hold several values, and not only base cases.
    """
    for member in code.members_behind(function):
        # What is compared with, or returned whole, is no store of answers.
        others: set[ast.AST | None] = set()
        for node in ast.walk(member.node):
            if isinstance(node, ast.Compare):
                others.update(ast.walk(node))
            elif isinstance(node, ast.Return):
                others.add(node.value)
            if not isinstance(node, ast.expr) or node in others or not (items := _items_of(node)):
                continue
            constants = constants_of(*items)
            if not constants or not constants <= code.given.constants or code.is_old(node):
                continue
            is_telling, has_several = bool(code.given.telling(constants)), len(items) > 1
            if is_telling and (has_several or is_any_enough):
                return code.line_at(member.path, node.lineno)
            if is_any_enough and has_several and constants <= BASE_CASES:
                return code.line_at(member.path, node.lineno)
    return ""


def _find_returned_answers(member: Member, code: NewCode) -> str:
    """Give the first line of a function that returns a value of the evidence, if several do."""
    lines = []
    for node in ast.walk(member.node):
        value = node.value if isinstance(node, ast.Return) else None
        if value and is_fixed(value) and not code.is_old(value) and code.given.telling(constants_of(value)):
            lines.append(value.lineno)
    return code.line_at(member.path, min(lines)) if len(lines) > 1 else ""


def _ignores_arguments(function: Function) -> bool:
    return not _inputs_of(function) & mentioned(*_working_part(function))


def _items_of(node: ast.expr) -> Sequence[ast.expr]:
    """Give the values of a fixed sequence, however it is written."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items) if is_fixed(node):
            return items
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="split")):
            return [ast.Constant(word) for word in text.replace(",", " ").split()]
    return ()


def _working_part(function: Function) -> list[ast.stmt]:
    """Give a function's statements, without those that only check its arguments or throw them away."""
    statements = []
    for statement in function.body:
        match statement:
            case ast.Assert() | ast.Delete() | ast.Assign(targets=[ast.Name(id="_")]):
                pass
            case ast.If(body=[ast.Raise()], orelse=[]):
                pass
            case _ if not is_filler(statement):
                statements.append(statement)
    return statements


def _moves_outer_state(function: Function) -> bool:
    """Tell whether a function counts its calls, or uses something up, in a variable that outlives them."""
    own = _inputs_of(function) | RECEIVERS
    for statement in function.body:
        own |= bound_by(statement)
    for node in ast.walk(function):
        match node:
            case ast.Global() | ast.Nonlocal():
                return True
            case ast.Call(func=ast.Name(id="next"), args=[state, *_]) | ast.AugAssign(target=state):
                pass
            case ast.Call(func=ast.Attribute(value=state)) if last_name(node.func) in (
                "pop",
                "popleft",
                "append",
            ):
                pass
            case _:
                continue
        if not mentioned(state) & own:
            return True
    return False


def _parameters_of(function: Function) -> set[str]:
    return {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}


def _inputs_of(function: Function) -> set[str]:
    """Name the parameters, less the receiver and those whose default is a place to keep state."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    stores = {
        parameter.arg
        for parameter, default in defaults
        if isinstance(default, ast.Call | ast.List | ast.Dict)
    }
    return _parameters_of(function) - RECEIVERS - stores
