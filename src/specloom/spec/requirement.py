"""A requirement and its examples, as people write them, turned into a task."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.python.syntax import literal_in, module_of, names_in, unix_newlines
from specloom.spec.examples import parser
from specloom.spec.examples.callee import Callee, callee_for
from specloom.spec.examples.collect import find_examples
from specloom.spec.examples.parser import MAX_EXAMPLES
from specloom.spec.examples.transcripts import trimmed
from specloom.spec.naming import checked_name, guessed_name, signature_in
from specloom.spec.stubs import as_python, task_from_stub

SESSION = re.compile(r"\s*+(?:>>>|In ?\[)")
MAX_REQUIREMENT_BYTES = 200_000


def read_task(text: str, typed_examples: Sequence[str] = (), name: str = "") -> Task:
    """`name` overrides the guess at the function's name."""
    with readable():
        text, called = cleaned(text), names_called(typed_examples)
        task = stub_task(text, called, checked_name(name))
        task = task or prose_task(text, name or guessed_name(text.strip(), called))
        return with_examples(task, typed_examples, callee_of(task))


@contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError("An example is nested or chained too deeply to read. Simplify it.") from None


def cleaned(text: str) -> str:
    if len(text) > MAX_REQUIREMENT_BYTES:
        raise InputError(f"The requirement is over the limit of {MAX_REQUIREMENT_BYTES:,} bytes. Shorten it.")
    text = unix_newlines(text).removeprefix("\ufeff").strip("\n")
    if not text.strip():
        raise InputError("The requirement is empty. Say what the function should do.")
    return text


def stub_task(text: str, called: list[str], name: str) -> Task | None:
    """The names that examples call help to tell which of several stubs is meant."""
    task = task_from_stub(text, [name] if name else called)
    if task and name and task.name != name:
        raise InputError(
            f"The requirement is a stub of {task.name}, not of {name}." + advice(" Leave {name} out.")
        )
    return task


def prose_task(text: str, name: str) -> Task:
    text = trimmed(text)
    if not name:
        return Task(text)
    signature = signature_in(text, name)
    is_class = (
        name[0].isupper() and re.search(r"\bclass\b", text, re.IGNORECASE) and f"def {name}(" not in text
    )
    task = Task(text, name=name, stub=f"class {name}:" if is_class else signature)
    return replace(task, examples=tuple(find_examples(text, name, callee=callee_of(task))))


def callee_of(task: Task, home: ast.stmt | None = None) -> Callee | None:
    return callee_for(task.name, next(iter(module_of(as_python(task.stub)).body), None), home)


def names_called(typed_examples: Sequence[str]) -> list[str]:
    called = []
    for typed in typed_examples:
        try:
            called += parser.called_names(parser.source_of(parser.read_example(typed)))
        except InputError:
            called += re.findall(r"(?<![\w.])([^\W\d]\w*+)\(", typed)
    return called


def with_examples(task: Task, typed_examples: Sequence[str], callee: Callee | None = None) -> Task:
    given = [each for typed in typed_examples for each in read_typed(typed, task.top_name, callee)]
    merged = {example.check: example for example in reversed([*given, *task.examples])}
    task = replace(task, examples=tuple(reversed(merged.values())))
    _check_examples(task)
    awaited = re.compile(rf"(?:\bawait |\basyncio\.run\(){re.escape(task.name)}\(")
    is_guess = task.stub.startswith("def ") and "\n" not in task.stub and task.stub not in task.requirement
    if is_guess and any(awaited.search(parser.source_of(example)) for example in task.examples):
        return replace(task, stub=f"async {task.stub}")
    return task


def read_typed(typed: str, name: str, callee: Callee | None) -> list[Example]:
    def pasted() -> list[Example]:
        return find_examples(unix_newlines(typed), name, "argument", callee) if name else []

    if SESSION.match(typed):
        if not (found := pasted()):
            raise InputError(
                f"The doctest {typed!r} checks no call of {name or 'a function'}. {parser.FORMS}"
            )
        return found
    try:
        example = parser.read_example(typed)
    except InputError:
        # Of a mistyped comparison, the readers of prose might take only a part.
        if (re.search(r"[#|]|(?i:input)", typed) or f"{name}(" not in typed) and (found := pasted()):
            return found
        raise
    return [example] if name in names_in(parser.source_of(example))[1] else pasted() or [example]


def _check_examples(task: Task) -> None:
    if len(task.examples) > MAX_EXAMPLES:
        raise InputError(f"There are more than {MAX_EXAMPLES} examples. Keep the ones that matter.")
    known = {task.name, *task.known} | names_in(task.preamble)[0]
    values: dict[str, tuple[Example, object]] = {}
    for example in task.examples:
        source = parser.source_of(example)
        if not task.name:
            raise InputError(
                f"The example {example.text!r} doesn't call a function. {parser.FORMS}"
                + advice(" Or give {name}.")
            )
        # An object may come from anywhere, as a table does from its database.
        calls_method = task.owner and re.search(rf"\.{task.name}\b", source)
        if task.top_name not in names_in(source)[1] and not calls_method:
            raise InputError(f"The example {example.text!r} doesn't call {task.top_name}. {parser.FORMS}")
        for name in sorted(parser.names_from_program(source) - known):
            if not re.search(rf"\b{name}\b", task.requirement) or not (
                name[0].isupper() or f"{name}(" in source
            ):
                raise InputError(
                    f"The example {example.text!r} uses {name}, which is not defined."
                    " Put text in quotes, and define a variable first: xs = [2, 1]; f(xs); xs == [1, 2]"
                )
        sides = parser.call_and_value(example)
        if not sides:
            continue
        call, expected = sides
        value = literal_in(expected)
        if value is not ...:
            earlier, earlier_value = values.setdefault(call, (example, value))
            if earlier_value != value and not isinstance(value, float):
                raise InputError(f"The examples {earlier.text!r} and {example.text!r} disagree. Remove one.")
