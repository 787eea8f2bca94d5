"""What each doctest example asks of the function. The standard library parses it, and later decides it."""

import ast
import doctest
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from specloom.core.checks import Doctest
from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.python.awaiting import RUN, as_coroutine, awaits
from specloom.python.indents import text_after
from specloom.python.syntax import BUILTINS, module_of, names_in, parse_expression, text_of
from specloom.spec.examples.assertions import is_check
from specloom.spec.examples.bug_reports import is_called_wrong
from specloom.spec.examples.comments import commented, states_result
from specloom.spec.examples.expected_errors import ERROR_NAME, ExpectedError
from specloom.spec.examples.parser import (
    Unread,
    asserting,
    equality,
    is_condition,
    raising,
    read_example,
    source_of,
)
from specloom.spec.examples.setups import Setup
from specloom.spec.examples.transcripts import split_transcripts
from specloom.spec.examples.values import (
    MAX_EXAMPLE_CHARACTERS,
    MISLEADING,
    STRING,
    as_code,
    has_plain_arguments,
    is_repr,
    is_value,
    straighten,
)

PRINTING = re.compile(r"\b(?:p?print|display|write)\w*\(")
SAYS_PRINTS = re.compile(r"\b(?:prints?|displays?)\b(?!\()", re.IGNORECASE)
SAYS_RETURNS = re.compile(r"\breturn", re.IGNORECASE)
PROSE = re.compile(r"\s*+(?:#|:\w|[^\W\d]\w*+(?::|,? ++\S))")


def read_doctests(
    text: str, name: str, origin: Origin, by_value: bool
) -> tuple[Iterator[Example | Unread], str]:
    """The examples, and the text around them. `by_value` compares every output that is a value with `==`."""
    parts = list(split_transcripts(text))
    around = "\n".join(part for is_example, part in parts if not is_example)
    prints = not by_value and bool(SAYS_PRINTS.search(around)) and not SAYS_RETURNS.search(around)
    parsed: list[doctest.Example] = []
    prose: list[str] = []
    skipped: list[str] = []
    for is_example, part in parts:
        if not is_example:
            prose.append(part)
            continue
        count = len(parsed)
        # The parser refuses a flag that only a plug-in knows. Without it, the example means something else.
        with suppress(ValueError):
            for each in (
                doctest.DocTestParser().get_examples(part) if len(part) <= MAX_EXAMPLE_CHARACTERS else ()
            ):
                prose.append("" if prints else _cut_prose(each))
                parsed += [] if each.options.get(doctest.SKIP) else [each]
        skipped += [part] if count == len(parsed) and f"{name}(" in part else []
    _unqualify(parsed, name)
    return itertools.chain(
        _Session(name, origin, by_value, prints).examples(parsed), map(Unread, skipped)
    ), "\n".join(prose)


def _cut_prose(example: doctest.Example) -> str:
    """People often go on writing right below a value. Takes that out of the output, and returns it."""
    first, _, rest = example.want.partition("\n")
    if PRINTING.search(example.source) or not (PROSE.match(rest) and _value_in(first)):
        return ""
    example.want = f"{first}\n"
    if is_called_wrong("", "", f"\n{rest}"):
        example.options[doctest.SKIP] = True
    return rest


def _value_in(output: str) -> str | None:
    code = as_code(output).strip()
    node = parse_expression(code)
    return text_of(code, node) if node and is_value(node) and not MISLEADING.match(code) else None


def _compares(node: ast.expr) -> bool:
    return is_condition(node.elts[0] if isinstance(node, ast.Tuple) and node.elts else node)


def _unqualify(examples: list[doctest.Example], name: str) -> None:
    """Where a session only ever calls `package.name`, it means the function that is being written."""
    code = "".join(each.source for each in examples)
    if re.search(rf"(?<![\w.]){re.escape(name)}\(", code):
        return
    statements = [each.source for each in examples if not each.source.startswith(("import ", "from "))]
    others = {bound for statement in statements for bound in names_in(statement)[0]}
    others |= sys.stdlib_module_names | BUILTINS
    qualified = re.compile(rf"{STRING}|(?<![\w.])(\w++)\.(?:\w++\.)*{re.escape(name)}(?=\()")
    for each in examples:
        each.source = qualified.sub(
            lambda found: name if found[1] and found[1] not in others else found[0], each.source
        )


@dataclass
class _Session:
    name: str
    origin: Origin
    by_value: bool
    # The text says that the function prints, so no output is a value.
    prints: bool
    setup: Setup = field(init=False)

    def examples(self, parsed: list[doctest.Example]) -> Iterator[Example | Unread]:
        self.setup = Setup(self.name)
        # One call with two outputs shows that the function keeps state.
        stateful = len({each.source for each in parsed}) < len({(each.source, each.want) for each in parsed})
        for each, following in zip(parsed, [*parsed[1:], None], strict=False):
            source = straighten(each.source).strip()
            lines, body = source.split("\n"), module_of(source).body
            if not body:
                typed = [] if each.want else list(self._typed(source, ""))
                yield from typed
                if not typed and f"{self.name}(" in source:
                    yield Unread(f">>> {source}")
                continue
            # A notebook's cell holds several statements, and shows the last.
            for node in body[:-1]:
                self.setup.add(text_of(lines, node), node)
            node = body[-1]
            code = source if len(body) == 1 and not isinstance(node, ast.Expr) else text_of(lines, node)
            reads = names_in(code)[1]
            if self.name in reads or self.setup.uses_function:
                found = list(self._checked(each, code, node, text_after(lines, node)))
                yield from found
                has_output = each.want and isinstance(node, ast.Expr)
                if not found and self.name in reads and (has_output or is_check(node)):
                    yield Unread(f">>> {code}")
            if each.exc_msg or re.match(rf"Traceback|{ERROR_NAME}", each.want):
                continue
            if isinstance(node, ast.Expr) and following and "_" in names_in(following.source.strip())[1]:
                self.setup.add(f"_ = {code}", node)
            elif (stateful and not self.by_value) or self._changes_state(node, reads, each.want):
                self.setup.add(code, node)

    def _changes_state(self, node: ast.stmt, reads: set[str], output: str) -> bool:
        if not isinstance(node, ast.Expr | ast.Assert):
            return True
        calls = any(isinstance(part, ast.Call) for part in ast.walk(node))
        is_command = (
            not output and isinstance(node, ast.Expr) and isinstance(node.value, ast.Call | ast.Await)
        )
        return (calls and bool(reads & self.setup.variables)) or (is_command and self.name not in reads)

    def _checked(self, each: doctest.Example, code: str, node: ast.stmt, tail: str) -> Iterator[Example]:
        """`tail` is what follows the statement on its last line."""
        comment = "" if each.options else tail.partition("#")[2]
        remark = each.want.partition("#")[2] if _value_in(each.want) else ""
        if is_called_wrong("", "", remark):
            return
        is_claim = is_check(node) or (isinstance(node, ast.Expr) and _compares(node.value))
        if not (each.want or is_claim or states_result(comment) or self._expects_none(node)):
            return
        setup = self.setup.needed_by(code)
        found: list[Example | None] = []
        if each.want:
            found = [self._with_output(each, code, node, setup)]
        elif isinstance(node, ast.Expr) and states_result(comment):
            found = [commented(code, comment, self.origin, setup, returns_text=False)]
        elif is_called_wrong("", "", comment) and not isinstance(node, ast.Assert):
            return
        elif self._expects_none(node) and not tail.lstrip().startswith(";"):
            by_value = asserting(f"{code} is None", self.origin, setup)
            found = [
                by_value if self.by_value or awaits(code) else self._exactly(each, code, setup, by_value)
            ]
        elif is_claim:
            found = [*self._typed(code, setup)]
        yield from (example for example in found if example and self._calls_function(example))

    def _calls_function(self, example: Example) -> bool:
        return self.name in names_in(source_of(example))[1]

    def _expects_none(self, node: ast.stmt) -> bool:
        call = node.value if isinstance(node, ast.Expr) else None
        match call.value if isinstance(call, ast.Await) else call:
            case ast.Call(func=ast.Name(id=self.name)) as call:
                return has_plain_arguments(call) and not self.name[0].isupper()
        return False

    def _typed(self, code: str, setup: str) -> Iterator[Example]:
        """A whole example after the prompt, such as `>>> f(1) == 2`."""
        with suppress(InputError):
            if self._calls_function(example := read_example(f"{setup}\n{code}", self.origin)):
                yield example

    def _with_output(self, each: doctest.Example, code: str, node: ast.stmt, setup: str) -> Example | None:
        output = each.want.removesuffix("\n")
        is_text = self.prints or bool(PRINTING.match(code))
        has_traceback = re.match(r"(?:-{9,}\n)?(?:\w+ +)?Traceback\b", output.lstrip())
        if has_traceback or (not is_text and re.match(ERROR_NAME, output.lstrip())):
            if each.exc_msg and not (self.by_value or awaits(f"{setup}\n{code}")):
                return self._exactly(each, code, setup, f"raises {each.exc_msg.strip()}")
            error = re.search(r"^ *+(?!Traceback|File|Cell)(?:\w++\.)*([A-Z]\w*)", output, re.MULTILINE)
            return raising(code, ExpectedError((error[1] if error else "Exception",)), self.origin, setup)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom) and not is_text:
            # These show nothing, so what follows them is prose.
            return None
        value = _value_in(output) if isinstance(node, ast.Expr) and not is_text else None
        # A number is indented when it is printed in a column.
        is_aligned = re.match(r" +[-\d]", output) and not self.by_value
        if not value or is_aligned:
            return self._exactly(each, code, setup, f"shows {output.replace('<BLANKLINE>', '')!r}")
        by_value = equality(code, value, self.origin, setup)
        # None is displayed as nothing, so a person typed it.
        is_exact = each.options or (is_repr(output) and value != "None")
        if not is_exact or self.by_value or awaits(f"{setup}\n{code}"):
            return by_value
        return self._exactly(each, code, setup, by_value)

    def _exactly(self, each: doctest.Example, code: str, setup: str, meaning: Example | str) -> Example:
        """`meaning` is the same example by value, or else what it expects in words."""
        source = f"{setup}\n{code}".strip()
        text = f"{source} {meaning}" if isinstance(meaning, str) else meaning.text
        if awaits(source):
            last = f"return {code}" if parse_expression(code) else code
            setup, code = as_coroutine(f"{setup}\n{last}".strip()), RUN
            source = f"{setup}\n{code}"
        elif isinstance(meaning, Example):
            source = source_of(meaning)
        if each.options and not re.search(r"#\s*doctest:", code):
            names = {flag: name for name, flag in doctest.OPTIONFLAGS_BY_NAME.items()}
            flags = (f"{'+' if on else '-'}{names[flag]}" for flag, on in each.options.items())
            code += f"  # doctest: {', '.join(flags)}"
        session = ">>> " + code.replace("\n", "\n... ") + f"\n{each.want}"
        return Example(text, Doctest(setup, session.removesuffix("\n"), source), self.origin)
