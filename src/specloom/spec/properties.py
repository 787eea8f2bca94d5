"""A claim that must be true for every input, as a user types it."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from specloom.core.errors import InputError
from specloom.python.definitions import last_name
from specloom.python.imports import import_for
from specloom.python.syntax import BUILTINS, is_too_deep, mentioned, module_of, names_in, parse_expression
from specloom.spec.examples.values import MAX_EXAMPLE_CHARACTERS, as_code, top_level

MOST_PROPERTIES = 20
QUANTIFIER = re.compile(r"(?i)(?:for ?(?:all|every|any)\b|∀)\s*")
FORMS = "Write it like f(x) >= 0, or declare its names first: for all s: str, decode(encode(s)) == s."


@dataclass(frozen=True)
class Property:
    text: str
    expression: str
    # The annotation of each variable that it declares.
    declared: Mapping[str, ast.expr]
    # Its other variables, which are the function's parameters.
    parameters: tuple[str, ...]


def names_used(properties: Sequence[str]) -> list[list[str]]:
    """For each, the names that it calls, innermost first, and then its attributes, as `.name`.

    Raises `InputError` for one that can't be read.
    """
    if len(properties) > MOST_PROPERTIES:
        raise InputError(f"There are more than {MOST_PROPERTIES} properties. Keep the ones that matter.")
    nodes = [list(ast.walk(_parsed(each)[2])) for each in properties]
    return [
        [
            *(
                each.func.id
                for each in reversed(parts)
                if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)
            ),
            *(f".{each.attr}" for each in reversed(parts) if isinstance(each, ast.Attribute)),
        ]
        for parts in nodes
    ]


def parameters_shown(properties: Sequence[str], name: str) -> list[str]:
    """The variables of the longest call of `name` that has nothing else for its arguments."""
    calls = (node for each in properties for node in ast.walk(_parsed(each)[2]) if isinstance(node, ast.Call))
    lists = [
        [getattr(each, "id", "") for each in call.args] for call in calls if last_name(call.func) == name
    ]
    return max((each for each in lists if all(each) and len({*each}) == len(each)), key=len, default=[])


def read_property(typed: str, name: str, parameters: Collection[str], known: Collection[str]) -> Property:
    """For the function `name`. `known` are the names that its file binds."""
    text, variables, node = _parsed(typed)
    if name not in mentioned(node):
        raise InputError(f"The property {text!r} never calls {name}. {FORMS}")
    expression = ast.unparse(node)
    read = names_in(expression)[1] - names_in(expression)[0]
    declared = {each.arg: each.annotation for each in variables if each.annotation and each.arg in read}
    own = tuple(each for each in parameters if each in read and each not in declared)
    for each in sorted(read - {*declared, *own}):
        is_known = each in BUILTINS or each in known or import_for(each, expression)
        if not is_known or each in (one.arg for one in variables):
            raise InputError(
                f"The property {text!r} uses {each}, which is no parameter of {name}."
                f" Declare it with its type, as in: for all {each}: int, ..."
            )
    if not (declared or own):
        raise InputError(f"The property {text!r} has no variable, so it is an example. {FORMS}")
    return Property(text, expression, declared, own)


def _parsed(typed: str) -> tuple[str, list[ast.arg], ast.expr]:
    """Its text on one line, the variables that it declares, and its expression."""
    if len(typed) > MAX_EXAMPLE_CHARACTERS or is_too_deep(typed.strip()):
        raise InputError(
            f"A property is over {MAX_EXAMPLE_CHARACTERS:,} characters, or too deep. Simplify it."
        )
    text = as_code(" ".join(line.strip() for line in typed.strip().strip("`").splitlines()))
    variables, claim = _split(text)
    if not (node := parse_expression(claim.strip().removeprefix("assert "))) or isinstance(node, ast.Tuple):
        raise InputError(f"The property {text!r} isn't one Python expression. {FORMS}")
    if isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.Lambda):
        raise InputError(f"The property {text!r} would be true whatever the code did. Did you mean all(...)?")
    return text, variables, node


def _split(text: str) -> tuple[list[ast.arg], str]:
    if not (opening := QUANTIFIER.match(text)):
        return [], text
    rest = text[opening.end() :]
    # A claim has no comma outside brackets, so the last one ends the variables.
    at = top_level(rest).rfind(",")
    match module_of(f"def claim({rest[:at]}): ...").body if at > 0 else []:
        case [ast.FunctionDef(args=ast.arguments(args=[_, *_] as variables))]:
            return list(variables), rest[at + 1 :]
    raise InputError(f"The variables of the property {text!r} can't be read. {FORMS}")
