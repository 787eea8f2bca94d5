"""Python values as people type them, alone or in running text."""

import ast
import re

from specloom.python.syntax import parse_expression, text_of

MAX_EXAMPLE_CHARACTERS = 20_000
# An escaped quote opens no string. Otherwise each one in a row would be followed to the end of its line.
STRING = r"""(?<!\\)(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")"""
TYPOGRAPHY = re.compile(rf"{STRING}|[“”„]([^“”„\n]*)[“”]|[‘’]((?:[^‘’\n]|’(?=\w)){{0,500}})’|[\u00a0−]")
FOREIGN_CONSTANTS = {"true": "True", "false": "False", "null": "None", "none": "None", "nil": "None"}
FOREIGN_CONSTANT = re.compile(rf"{STRING}|#.*|(?<![\w.])(?i:{'|'.join(FOREIGN_CONSTANTS)})\b(?!\()")
BRACKET_OR_STRING = re.compile(rf"{STRING}|[()\[\]{{}}]")
VALUE_BUILDERS = {
    *"bytes complex dict float frozenset int list range set str tuple".split(),
    *"Counter Decimal Fraction Path date datetime timedelta".split(),
}
# Python would read these as a subtraction, a tuple and an exclusive or.
MISLEADING = re.compile(r"\d{4}-\d\d-\d\d\b|-?\d{1,3}(?:,\d{3})+\b|[\d.]+ ?\^")


def straighten(text: str) -> str:
    """Undo a word processor's quotes, spaces and minus signs, except inside real string literals."""

    def plain(found: re.Match[str]) -> str:
        if (quoted := found[1] if found[1] is not None else found[2]) is not None:
            return f"'{quoted}'" if '"' in quoted else f'"{quoted}"'
        return {"\u00a0": " ", "−": "-"}.get(found[0], found[0])

    return TYPOGRAPHY.sub(plain, text)


def python_constants(value: str) -> str:
    return FOREIGN_CONSTANT.sub(lambda found: FOREIGN_CONSTANTS.get(found[0].lower(), found[0]), value)


def as_code(text: str) -> str:
    return python_constants(straighten(text))


def without_strings(text: str) -> str:
    """The same length, so that offsets into it hold for `text`."""
    return re.sub(STRING, lambda found: "_" * len(found[0]), text)


def top_level(text: str) -> str:
    """With what strings and brackets hold blotted out, and the same length."""
    depth, kept = 0, []
    for character in without_strings(text):
        depth -= character in ")]}"
        kept.append("_" if depth > 0 else character)
        depth += character in "([{"
    return "".join(kept)


def is_value(node: ast.AST | None) -> bool:
    """Plain data: literals, arithmetic on them, and calls such as `set()` or `math.sqrt(2)`."""
    match node:
        case ast.Constant(value=value):
            return value is not ...
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
            return all(map(is_value, parts))
        case ast.Dict(keys=keys, values=values):
            return all(map(is_value, [*keys, *values]))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return is_value(operand)
        case ast.BinOp(left=left, right=right):
            return is_value(left) and is_value(right)
        case ast.Attribute(value=ast.Name(id=module)):
            return module in ("math", "datetime", "decimal", "fractions")
        case ast.Call(func=ast.Name() | ast.Attribute() as function, args=arguments, keywords=keywords):
            builder = function.id in VALUE_BUILDERS if isinstance(function, ast.Name) else is_value(function)
            return builder and all(map(is_value, [*arguments, *(keyword.value for keyword in keywords)]))
    return False


def has_plain_arguments(call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return all(is_value(argument) or isinstance(argument, ast.Lambda) for argument in arguments)


def is_repr(text: str) -> bool:
    """Whether Python displays this value exactly so, on every run."""
    node = parse_expression(text)
    if not (node and is_value(node)):
        return False
    parts = list(ast.walk(node))
    members = [
        member for part in parts if isinstance(part, ast.Set) and part.elts[1:] for member in part.elts
    ]
    # A number's hash is the same on every run, and so is its place in a set.
    if not all(re.fullmatch(r"-?[\d.]+", ast.unparse(member)) for member in members):
        return False
    try:
        return repr(ast.literal_eval(node)) == text
    except (ValueError, TypeError, OverflowError):
        computed = re.search(r"\b(?:bytes|complex|dict|float|int|list|str|tuple|Path)\(|\bmath\.", text)
        short = re.search(r"(?<!datetime\.)\b(?:date|datetime|timedelta)\(|\brange\([^,()]*\)", text)
        arithmetic = any(isinstance(part, ast.BinOp) for part in parts)
        return not (computed or short or arithmetic) and ast.unparse(node) == text


def open_brackets(code: str) -> int:
    """How many more brackets one line opens than it closes."""
    bare = without_strings(code).partition("#")[0]
    return sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))


def closing_bracket(text: str, opening: int) -> int | None:
    """The offset after the bracket that closes the one at `opening`."""
    depth = 0
    for token in BRACKET_OR_STRING.finditer(text, opening, opening + MAX_EXAMPLE_CHARACTERS):
        depth += (token[0] in "([{") - (token[0] in ")]}") if len(token[0]) == 1 else 0
        if not depth:
            return token.end()
    return None


def leading_value(text: str) -> str | None:
    """The longest value that `text` starts with, before any remark on it."""
    text = python_constants(text.lstrip(" \t"))
    inside = (closing_bracket(text, 0) or 0) if text[:1] in ("(", "[", "{") else 0
    line = text[:inside] + text[inside:].partition("\n")[0].rstrip()
    breaks = [
        found.start()
        for found in re.finditer(rf"{STRING}|(?<!\s)\s|[`;)]|\*(?=\*(?![\w(]))|[.,](?!\d)|$", line)
        if len(found[0]) < 2 and found.start() >= inside
    ]
    for end in reversed(breaks[:40]):
        value = line[:end].rstrip(" .,")
        if is_value(node := parse_expression(value)) and node:
            return text_of(value.strip(), node)
    return None
