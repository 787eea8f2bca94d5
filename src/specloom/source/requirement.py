"""A requirement and its examples, as people write them, turned into a task."""

import ast
import keyword
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.source import examples as forms
from specloom.source.examples import Origin
from specloom.source.prose import MAX_EXAMPLES, closing_bracket, find_examples
from specloom.source.segments import Statement, statements_in
from specloom.source.syntax import BUILTINS, Definition, first_line, is_stub, names_in, parse, unix_newlines
from specloom.source.tidy import Import, lay_out

MAX_REQUIREMENT_BYTES = 200_000


def read_task(text: str, typed_examples: Sequence[str] = ()) -> Task:
    if len(text) > MAX_REQUIREMENT_BYTES:
        raise InputError(f"The requirement is over the limit of {MAX_REQUIREMENT_BYTES:,} bytes. Shorten it.")
    text = unix_newlines(text).removeprefix("\ufeff").strip("\n")
    if not text.strip():
        raise InputError("The requirement is empty. Say what the function should do.")
    sessions = [typed for typed in typed_examples if typed.lstrip().startswith(">>>")]
    given = [forms.read_example(typed) for typed in typed_examples if typed not in sessions]
    called = [name for example in given for name in forms.called_names(forms.source_of(example))]
    called += [name for session in sessions for name in re.findall(r"(?<![\w.])(\w+)\(", session)]
    task = task_from_stub(text, called) or _task_from_prose(text.strip(), called)
    for session in sessions:
        if not (found := find_examples(unix_newlines(session), task.name, "argument")):
            raise InputError(
                f"The doctest {session!r} checks no call of {task.name or 'a function'}. {forms.FORMS}"
            )
        given += found
    merged = {example.check: example for example in reversed([*given, *task.examples])}
    task = replace(task, examples=tuple(reversed(merged.values())))
    _check_examples(task)
    return task


def task_from_stub(code: str, wanted: Sequence[str], origin: Origin = "requirement") -> Task | None:
    """None where `code` is not Python that ends in, or holds, an unwritten definition."""
    code = textwrap.dedent(code).rstrip()
    # A header that is typed alone still lacks its body, and perhaps its colon.
    code = next((code + end for end in ("", "\n    ...", ":\n    ...") if parse(code + end)), "")
    statements = statements_in(code)
    stubs = [each for each in statements if isinstance(each.node, Definition) and _is_unwritten(each.node)]
    stubs = [each for each in stubs if not _is_exception(each.node)]
    stubs = [each for each in stubs if each.names[0] & set(wanted)] or stubs
    if not stubs:
        return None
    if len(stubs) > 1:
        names = ", ".join(sorted(name for stub in stubs for name in stub.names[0]))
        raise InputError(f"The requirement has several stubs ({names}). Give an example that calls only one.")
    stub = stubs[0]
    assert isinstance(stub.node, Definition)
    name = stub.node.name
    comments = "\n".join(re.findall(r"^\s*# ?(.*)", stub.text, re.MULTILINE))
    docstrings = [_docstring(code, node) for node in ast.walk(stub.node) if isinstance(node, Definition)]
    requirement = "\n\n".join(filter(None, docstrings)) or comments or f"Write `{name}`."
    others = [each for each in statements if each is not stub]
    tests = "\n".join(each.text for each in others if isinstance(each.node, ast.Assert))
    preamble = [each for each in others if _belongs_before(each, name)]
    return Task(
        requirement,
        name=name,
        stub=_header(code, stub.node),
        preamble=lay_out(preamble),
        examples=tuple(find_examples(f"{requirement}\n\n{tests}", name, origin)),
    )


def _is_unwritten(node: Definition) -> bool:
    return all(is_stub(each) or isinstance(each, Import) for each in node.body)


def _is_exception(node: ast.stmt | None) -> bool:
    return isinstance(node, ast.ClassDef) and node.name.endswith(("Error", "Exception"))


def _docstring(code: str, node: Definition) -> str:
    """As it is written: an escape in an example must stay an escape."""
    match node.body:
        case [*_] if strings := [each for each in node.body if _is_string(each)]:
            written = ast.get_source_segment(code, strings[0]) or ""
            inner = re.sub(r"\A[rRuU]?(\"\"\"|'''|\"|')(.*)\1\Z", r"\2", written, flags=re.DOTALL)
            if "\\\\" in inner and written[0] not in "rR":
                inner = inner.replace("\\\\", "\\")
            first, _, rest = inner.partition("\n")
            return f"{first.strip()}\n{textwrap.dedent(rest)}".strip()
    return ""


def _is_string(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and type(node.value.value) is str
    )


def _header(code: str, node: Definition) -> str:
    """The definition without the placeholder that stands for its body."""
    lines = code.split("\n")
    if isinstance(node, ast.ClassDef):
        return "\n".join(lines[first_line(node) - 1 : node.end_lineno])
    if docstrings := [each for each in node.body if _is_string(each)]:
        return "\n".join(lines[first_line(node) - 1 : docstrings[0].end_lineno])
    body = node.body[0]
    last = lines[body.lineno - 1].encode()[: body.col_offset].decode()
    return "\n".join([*lines[first_line(node) - 1 : body.lineno - 1], last]).rstrip()


def _belongs_before(statement: Statement, name: str) -> bool:
    if isinstance(statement.node, Definition):
        return True
    return not isinstance(statement.node, ast.Expr) and not statement.names[1] & {name, "__name__"}


def _task_from_prose(text: str, called: list[str]) -> Task:
    mentioned = list(dict.fromkeys(re.findall(r"(?<![\w.])([^\W\d]\w*)\(", text)))[:50]
    mentioned = [name for name in mentioned if not keyword.iskeyword(name)]
    own = [name for name in called if name in forms.names_from_program(f"{name}()")]
    announced = re.findall(r"(?:\A|`|\bdef |\bfunction |\bclass |^#+ )([^\W\d]\w*)\(", text, re.MULTILINE)
    announced = [
        name for name in announced if name in mentioned and name not in BUILTINS - {text.split("(")[0]}
    ]
    named = re.findall(r"\b(?:function|class|called|named) `([^\W\d]\w*)`|\b(?:called|named) (\w+_\w+)", text)
    choices = [
        *(name for name in announced if name in called),
        *sorted(own, key=lambda name: (name not in mentioned, name[0].isupper())),
        *called,
        *(name for name in [*announced, *mentioned] if name not in BUILTINS and find_examples(text, name)),
        *announced,
        *("".join(groups) for groups in named),
        *(name for name in mentioned if "_" in name),
    ]
    name = next(iter(choices), "")
    if not name:
        return Task(text)
    is_class = name[0].isupper() and re.search(r"\bclass\b", text, re.IGNORECASE)
    stub = f"class {name}:" if is_class else _signature(text, name)
    return Task(text, name=name, stub=stub, examples=tuple(find_examples(text, name)))


def _signature(text: str, name: str) -> str:
    for mention in list(re.finditer(rf"(?<![\w.]){re.escape(name)}\(", text))[:20]:
        close = closing_bracket(text, mention.end() - 1) or 0
        parameters = forms.straighten(text[mention.end() - 1 : close])
        # `name()` in prose only says that it is a function, and `name(n=3)` may be a call.
        if not re.match(r"\(\s*\**\w+\s*[,:)]", parameters):
            continue
        returns = re.match(r" *-> *((?:[\w.]+(?:\[[\w.,| \[\]]*\])?)(?: *\| *\w+)*)", text[close:])
        annotation = f" -> {returns[1]}" if returns and _is_type(returns[1]) else ""
        if parse(f"def {name}{parameters}{annotation}: ..."):
            return f"def {name}{parameters}{annotation}:"
    return ""


def _is_type(text: str) -> bool:
    return bool(parse(text)) and not text[0].isdigit() and not forms.names_from_program(text)


def _check_examples(task: Task) -> None:
    if len(task.examples) > MAX_EXAMPLES:
        raise InputError(f"There are more than {MAX_EXAMPLES} examples. Keep the ones that matter.")
    known = {task.name} | names_in(task.preamble)[0]
    values: dict[str, tuple[Example, object]] = {}
    for example in task.examples:
        source = forms.source_of(example)
        if not task.name or task.name not in names_in(source)[1]:
            raise InputError(
                f"The example {example.text!r} doesn't call {task.name or 'a function'}. {forms.FORMS}"
            )
        for name in sorted(forms.names_from_program(source) - known):
            if not re.search(rf"\b{name}\b", task.requirement) or not (
                name[0].isupper() or f"{name}(" in source
            ):
                raise InputError(
                    f"The example {example.text!r} uses {name}, which is not defined."
                    " Put text in quotes, and define a variable first: xs = [2, 1]; f(xs); xs == [1, 2]"
                )
        if (sides := forms.call_and_value(example)) and (value := _literal(sides[1])) is not ...:
            earlier, earlier_value = values.setdefault(sides[0], (example, value))
            if earlier_value != value and not isinstance(value, float):
                raise InputError(f"The examples {earlier.text!r} and {example.text!r} disagree. Remove one.")


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        return ...
