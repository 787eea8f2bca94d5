"""Examples in ordinary code: asserts, assertion calls, and results in comments."""

import ast
import itertools
import re
import textwrap
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.source.assertions import as_assert
from specloom.source.bug_reports import is_called_wrong
from specloom.source.comments import MARKER, RETURNS_TEXT, commented, states_error, states_result
from specloom.source.examples import (
    ERROR_NAME,
    HELPERS,
    MAX_EXAMPLES,
    is_condition,
    names_from_program,
    read_example,
    source_of,
    without_pytest,
)
from specloom.source.imports import import_for
from specloom.source.markdown import blocks, unmarked
from specloom.source.setups import Setup
from specloom.source.syntax import BUILTINS, Definition, names_in, parse, text_after, text_of
from specloom.source.tidy import is_main_guard
from specloom.source.values import as_code, has_plain_arguments

DEMO = re.compile(r"\b(?:p?print|input|exit|main)\(|\b(?:[Tt]est|self)\.")
# Bounds the work on code in which statement after statement fails to be an example.
MAX_ATTEMPTS = 5 * MAX_EXAMPLES


def read_scripts(text: str, name: str, origin: Origin) -> tuple[list[Example], str]:
    """From the code that stands in prose. Also returns the text without the statements that were read."""
    lines = text.split("\n")
    reader = ScriptReader(name, origin, returns_text=bool(RETURNS_TEXT.search(text)))
    setup, found = Setup(name), []
    for start, code, tree in _scripts(lines):
        if not tree:
            # What was skipped may have changed the variables.
            setup = Setup(name)
            continue
        for node, example in reader.read(tree.body, code.split("\n"), setup):
            found += [example] if example else []
            for number in range(start + node.lineno - 1, start + (node.end_lineno or 0)):
                lines[number] = ""
    return found, "\n".join(lines)


def _scripts(lines: list[str]) -> Iterator[tuple[int, str, ast.Module | None]]:
    """Each block with its first line's number. One that doesn't parse is cut into runs of lines that do."""
    for block in list(blocks(lines)):
        code = as_code(textwrap.dedent("\n".join(lines[block.start : block.stop])))
        if tree := parse(code):
            yield block.start, code, tree
            continue
        plain = [(number, as_code(unmarked(lines[number]))) for number in block]
        for is_code, run in itertools.groupby(plain, lambda line: bool(parse(line[1]))):
            numbers, texts = zip(*run, strict=True)
            yield numbers[0], "\n".join(texts), parse("\n".join(texts)) if is_code else None


def is_test(node: ast.stmt | None) -> bool:
    """A block that holds tests or a demo, and is no part of the program."""
    match node:
        case ast.ClassDef(name=name, bases=bases):
            return bool(re.match(r"Test(?![a-z])", name)) or "TestCase" in " ".join(map(ast.unparse, bases))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            marks = " ".join(map(ast.unparse, node.decorator_list))
            return node.name.startswith("test") or bool(re.match(r"[Tt]est\.", marks))
    return is_main_guard(node)


def is_check(node: ast.stmt) -> bool:
    if isinstance(node, ast.With) and re.match(r"(?:pytest\.)?raises\(", ast.unparse(node.items[0])):
        return True
    parts = [] if isinstance(node, Definition) else ast.walk(node)
    return bool(as_assert(node)) or any(isinstance(part, ast.Assert) for part in parts)


@dataclass
class ScriptReader:
    name: str
    origin: Origin
    # What the program defines besides the function.
    known: Collection[str] = ()
    returns_text: bool = False
    attempts: int = 0

    def read(
        self, body: list[ast.stmt], lines: list[str], setup: Setup
    ) -> Iterator[tuple[ast.stmt, Example | None]]:
        """Each statement that checks the function, with its example if it can stand alone."""
        first = next((node for node in body if isinstance(node, ast.Expr)), None)
        # Where comments stand above their calls, the one below a call belongs to the next.
        leads = bool(first and first.lineno > 1 and _states_result(lines[first.lineno - 2]))
        for node in body:
            if self.attempts > MAX_ATTEMPTS:
                return
            if (
                is_test(node)
                and isinstance(node, ast.If | Definition)
                and getattr(node, "name", "") != self.name
            ):
                yield from self.read(node.body, lines, setup.branch())
                continue
            code = (
                ast.unparse(node)
                if node.col_offset and node.lineno != node.end_lineno
                else text_of(lines, node)
            )
            code = without_pytest(as_assert(node) or code)
            reads = names_in(code)[1]
            comment = _comment_on(node, lines, below=not leads)
            claims = is_check(node) or _has_result(code, node, comment)
            compares = isinstance(node, ast.Expr) and is_condition(node.value) and reads & setup.variables
            if (claims or compares) and (self.name in reads or setup.uses_function):
                self.attempts += 1
                yield node, self._example(code, node, comment, setup.needed_by(code))
            if self._sets_up(code, node, reads, setup) and not states_error(comment):
                whole = ast.unparse(node) if getattr(node, "decorator_list", None) else code
                setup.add(whole, node, only_binds=self._only_binds(node, reads, setup))

    def _only_binds(self, node: ast.stmt, reads: set[str], setup: Setup) -> bool:
        """As `result = f(1)` does. Such a line matters only to the examples that use its name."""
        is_plain = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        return is_plain and reads.isdisjoint(setup.variables)

    def _example(self, code: str, node: ast.stmt, comment: str, setup: str) -> Example | None:
        example = None
        if not is_check(node) and _has_result(code, node, comment):
            example = commented(code, comment, self.origin, setup, self.returns_text)
        else:
            # A failing assert says what should be true, whatever its comment says of the present code.
            with suppress(InputError):
                if is_check(node) or not is_called_wrong("", "", comment):
                    example = read_example(f"{setup}\n{code}", self.origin)
        source = source_of(example) if example else ""
        unknown = names_from_program(source) - {self.name, *self.known}
        stands_alone = all(re.fullmatch(ERROR_NAME, each) for each in unknown)
        return example if stands_alone and self.name in names_in(source)[1] else None

    def _sets_up(self, code: str, node: ast.stmt, reads: set[str], setup: Setup) -> bool:
        if isinstance(node, Definition | ast.Import | ast.ImportFrom):
            # With `*` it would most likely import the function from where it isn't yet.
            return not code.endswith("*")
        match node:
            case ast.AnnAssign(value=None) | ast.Return() | ast.Break() | ast.Continue() | ast.Raise():
                return False
            case ast.Expr(value=ast.Call(func=ast.Name(id=self.name)) as call) if has_plain_arguments(call):
                return False
            case ast.Expr(value=value) if not isinstance(value, ast.Call | ast.Await):
                return False
        # As in `print(stack.pop())  # 1`, which later statements rely on.
        changes_variable = any(
            isinstance(part, ast.Call) and ast.unparse(part.func).partition(".")[0] in setup.variables
            for part in ast.walk(node)
        )
        if isinstance(node, ast.With) and is_check(node):
            return False
        if is_check(node) or DEMO.search(code):
            return changes_variable and "input" not in reads
        unknown = reads.difference(setup.bound, BUILTINS, HELPERS, self.known, [self.name])
        # What binds a name is kept even so, for the examples that use the name to be found wanting.
        return bool(names_in(code)[0]) or all(import_for(each, code) for each in unknown)


def _has_result(code: str, node: ast.stmt, comment: str) -> bool:
    return (
        isinstance(node, ast.Expr) and bool(comment) and (code.startswith("print(") or states_result(comment))
    )


def _states_result(line: str) -> bool:
    return line.lstrip().startswith("#") and states_result(line.lstrip(" \t#"))


def _comment_on(node: ast.stmt, lines: list[str], below: bool) -> str:
    """The comment on the statement's line. It goes on below where there is none, or only a marker."""
    end = node.end_lineno or 0
    rest = text_after(lines, node).strip(" \t;")
    comment = rest.lstrip("#").strip() if rest.startswith("#") else ""
    if not below or (rest and not MARKER.fullmatch(comment)):
        return comment
    following = (lines[number].strip() for number in range(end, len(lines)))
    first = next(following, "")
    if not (first.startswith("#") or re.match(r"(?i)(?:output|returns|result):", first)):
        return comment
    if not (comment or states_result(first.lstrip("# "))):
        return ""
    comment = f"{comment}\n{first.lstrip('# ')}".strip()
    if MARKER.fullmatch(comment) or rest:
        more = itertools.takewhile(lambda line: line.startswith("#") and line.strip("# "), following)
        comment = "\n".join([comment, *(line[1:].removeprefix(" ") for line in more)])
    return comment
