"""An exception as an example states it: its types and its message, and the code that expects them."""

import ast
import re
from dataclasses import dataclass

from specloom.python.syntax import nested, parse_expression
from specloom.spec.examples.values import STRING, closing_bracket, is_value

ERROR_NAME = r"[A-Z]\w*(?:Error|Exception)\b"
DOTTED = rf"(?:\w++\.)*+{ERROR_NAME}"
TYPES = re.compile(
    rf"[\w.]++(?:(?:`?, `?{DOTTED})*+`?(?:,? or (?:an? )?| ?[/|] ?)`?{DOTTED})*+",
)
QUOTED = re.compile(
    r"`?(?::|,? (?:with|saying|matching)(?: (?:the|a))?(?: (?:error )?(?:message|text))?:?"
    r"| ?\((?=['\"])|(?= ['\"]))"
    rf" *+(?:`?({STRING})|`([^`\n]++)`)(?(1)(?! *+\w)|)"
)
UNQUOTED = re.compile(r": *+((?:(?!  #)[^`\n])++)")


@dataclass(frozen=True)
class ExpectedError:
    # Empty for "an error", which names no type.
    types: tuple[str, ...]
    # A part of the message. `...` in it stands for any text.
    message: str = ""
    # As they are written, where they aren't one string.
    arguments: str = ""

    def __str__(self) -> str:
        detail = self.arguments or (self.message and repr(self.message))
        return (" or ".join(self.types) or "Exception") + (detail and f"({detail})")

    def test_of(self, statement: str) -> str:
        types = f"({', '.join(self.types)})" if self.types[1:] else "".join(self.types) or "Exception"
        pattern = ".*".join(re.escape(part).replace("\\ ", " ") for part in self.message.split("..."))
        context = f"raises({types}, match={pattern!r})" if self.message else f"raises({types})"
        if self.arguments:
            then = f"assert caught.value.args == ({self.arguments},)"
        elif not self.types:
            # A misspelt name raises too, and is never what was meant.
            then = "assert not isinstance(caught.value, NameError), caught.value"
        else:
            return f"with {context}:\n{nested(statement)}"
        return f"with {context} as caught:\n{nested(statement)}\n{then}"


def read_error(text: str, stands_alone: bool = True) -> ExpectedError:
    """`text` starts at the exception's name. Unless it `stands_alone`, a colon may open a mere remark."""
    found = TYPES.match(text)
    written, rest = (found[0], text[found.end() :]) if found else ("", text)
    names = (name.rstrip(".") for name in re.findall(r"[\w.]+", written))
    types = tuple(name for name in names if name.rpartition(".")[2][:1].isupper())
    match parse_expression(f"f{rest[: closing_bracket(rest, 0) or 0]}") if rest[:1] == "(" else None:
        case ast.Call(args=[ast.Constant(value=str(message))]):
            return ExpectedError(types, message)
        case ast.Call(args=[_, *_] as arguments) if all(map(is_value, arguments)):
            return ExpectedError(types, arguments=", ".join(map(ast.unparse, arguments)))
    if quoted := QUOTED.match(rest):
        literal = parse_expression(quoted[1] or "")
        return ExpectedError(
            types, str(literal.value) if isinstance(literal, ast.Constant) else quoted[2] or ""
        )
    unquoted = UNQUOTED.match(rest)
    is_message = unquoted and types and (stands_alone or rest[unquoted.end() :][:1] == "`")
    return ExpectedError(
        types, re.sub(r"(?<!\.)\.$", "", unquoted[1].strip()) if unquoted and is_message else ""
    )
