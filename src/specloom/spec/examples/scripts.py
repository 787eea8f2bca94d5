"""Examples in ordinary code: asserts, assertion calls, and results in comments."""

import ast
import itertools
import re
import textwrap
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.python.imports import import_for
from specloom.python.indents import text_after
from specloom.python.syntax import (
    BUILTINS,
    Definition,
    Function,
    mentioned,
    module_of,
    names_in,
    parse,
    text_of,
)
from specloom.spec.examples.assertions import as_plain, holds_check, is_check
from specloom.spec.examples.bug_reports import is_called_wrong
from specloom.spec.examples.comments import MARKER, RETURNS_TEXT, commented, states_error, states_result
from specloom.spec.examples.expected_errors import ERROR_NAME
from specloom.spec.examples.markdown import blocks, unmarked
from specloom.spec.examples.parser import (
    HELPERS,
    MAX_EXAMPLES,
    Unread,
    checking,
    is_condition,
    names_from_program,
    read_example,
    source_of,
    without_pytest,
)
from specloom.spec.examples.pasted_tests import cases_of, is_automatic, is_test, statements_of, without_self
from specloom.spec.examples.setups import Setup
from specloom.spec.examples.values import as_code, has_plain_arguments

DEMO = re.compile(r"\b(?:p?print|input|exit|main)\(|\b(?:[Tt]est|self)\.")
ASSERTION = re.compile(r"[ \t]*+(?:\w++\.)*+(?:assert|expect\()")
# Bounds the work on code in which statement after statement fails to be an example.
MAX_ATTEMPTS = 5 * MAX_EXAMPLES


def read_scripts(text: str, name: str, origin: Origin) -> tuple[list[Example | Unread], str]:
    """From the code that stands in prose. Also returns the text without the statements that were read."""
    lines = text.split("\n")
    reader = ScriptReader(name, origin, returns_text=bool(RETURNS_TEXT.search(text)))
    setup = Setup(name)
    found: list[Example | Unread] = []
    for start, code, tree in _scripts(lines):
        own = code.split("\n")
        if not tree:
            found += [Unread(line) for line in own if ASSERTION.match(line) and f"{name}(" in line]
            # What was skipped may have changed the variables.
            setup = Setup(name)
            continue
        for node, example in reader.read(tree.body, own, setup):
            found.append(example or Unread(own[node.lineno - 1]))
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


@dataclass
class ScriptReader:
    name: str
    origin: Origin
    # What the program defines besides the function.
    known: Collection[str] = ()
    returns_text: bool = False
    attempts: int = 0
    # Functions of the script that assert something of what they are given.
    helpers: set[str] = field(default_factory=set)
    has_automatic_fixture: bool = False

    def read(
        self, body: list[ast.stmt], lines: list[str], setup: Setup, in_test: bool = False
    ) -> Iterator[tuple[ast.stmt, Example | None]]:
        """Each statement that checks the function, with its example if it can stand alone."""
        first = next((node for node in body if isinstance(node, ast.Expr)), None)
        # Where comments stand above their calls, the one below a call belongs to the next.
        leads = bool(first and first.lineno > 1 and _states_result(lines[first.lineno - 2]))
        self.has_automatic_fixture = self.has_automatic_fixture or any(map(is_automatic, body))
        for node in body:
            if self.attempts > MAX_ATTEMPTS:
                yield node, None
                return
            if isinstance(node, ast.If) and is_test(node):
                yield from self.read(node.body, lines, setup.branch())
                continue
            if isinstance(node, Definition) and node.name != self.name:
                if is_test(node):
                    yield from self._read_test(node, lines, setup)
                    continue
                if isinstance(node, Function) and holds_check(node, self.helpers):
                    self.helpers.add(node.name)
                    if self._is_idle_test(node, lines):
                        yield node, None
                elif isinstance(node, Function) and node.args.args and node.args.args[0].arg == "self":
                    continue
            code = _code_of(node, lines)
            reads = names_in(code)[1]
            comment = _comment_on(node, lines, below=not leads)
            checks = is_check(node, self.helpers) and not (
                isinstance(node, ast.Expr) and states_error(comment)
            )
            compares = isinstance(node, ast.Expr) and is_condition(node.value) and reads & setup.variables
            claims = compares or _has_result(code, node, comment)
            if checks or (claims and (self.name in reads or setup.uses_function)):
                self.attempts += 1
                example = self._example(code, node, comment, setup.needed_by(code), checks)
                yield node, example
            if self._sets_up(code, node, reads, setup, in_test) and not states_error(comment):
                setup.add(code, node, only_binds=self._only_binds(node, reads, setup))

    def _is_idle_test(self, helper: Function, lines: list[str]) -> bool:
        """A test in all but its name, which nothing calls."""
        self.attempts += 1
        is_about = self.name in mentioned(helper) or helper.name.startswith("check")
        return is_about and sum(f"{helper.name}(" in line for line in lines) == 1

    def _read_test(
        self, test: Definition, lines: list[str], setup: Setup
    ) -> Iterator[tuple[ast.stmt, Example | None]]:
        """A test that can't be run, or in which no check is found, is given whole."""
        cases = None if self.has_automatic_fixture else cases_of(test, setup)
        has_checks = False
        for parameters in cases or ():
            own = setup.branch()
            for parameter in parameters:
                own.add(ast.unparse(parameter), parameter, only_binds=True)
            for found in self.read(statements_of(test), lines, own, in_test=True):
                has_checks = True
                yield found
            if self.attempts > MAX_ATTEMPTS or not has_checks:
                break
        if not has_checks or self.attempts > MAX_ATTEMPTS:
            yield test, None

    def _only_binds(self, node: ast.stmt, reads: set[str], setup: Setup) -> bool:
        """As `result = f(1)` does. Such a line matters only to the examples that use its name."""
        is_plain = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        return is_plain and reads.isdisjoint(setup.variables)

    def _example(self, code: str, node: ast.stmt, comment: str, setup: str, checks: bool) -> Example | None:
        example = None
        if checks and not is_check(node):
            example = checking(code, self.origin, setup)
        elif not checks and _has_result(code, node, comment):
            example = commented(code, comment, self.origin, setup, self.returns_text)
        else:
            # A failing assert says what should be true, whatever its comment says of the present code.
            with suppress(InputError):
                if checks or not is_called_wrong("", "", comment):
                    example = read_example(f"{setup}\n{code}", self.origin)
        source = source_of(example) if example else ""
        unknown = names_from_program(source) - {self.name, *self.known}
        stands_alone = all(re.fullmatch(ERROR_NAME, each) for each in unknown)
        return example if stands_alone and self.name in names_in(source)[1] else None

    def _sets_up(self, code: str, node: ast.stmt, reads: set[str], setup: Setup, in_test: bool) -> bool:
        if isinstance(node, Definition | ast.Import | ast.ImportFrom):
            # With `*` it would most likely import the function from where it isn't yet.
            return not (code.endswith("*") or "fixture" in code.partition("def ")[0])
        match node:
            case ast.AnnAssign(value=None) | ast.Return() | ast.Break() | ast.Continue() | ast.Raise():
                return False
            case ast.Expr(value=ast.Call(func=ast.Name(id=self.name)) as call) if has_plain_arguments(call):
                return in_test
            case ast.Expr(value=value) if not isinstance(value, ast.Call | ast.Await):
                return False
        if isinstance(node, ast.With) and is_check(node):
            return any(item.optional_vars for item in node.items)
        if is_check(node, self.helpers) or DEMO.search(code):
            return self._changes_variable(code, setup) and "input" not in reads
        unknown = reads.difference(setup.bound, BUILTINS, HELPERS, self.known, [self.name])
        # What binds a name is kept even so, for the examples that use the name to be found wanting.
        # So is every step of a test.
        return in_test or bool(names_in(code)[0]) or all(import_for(each, code) for each in unknown)

    def _changes_variable(self, code: str, setup: Setup) -> bool:
        """As `print(stack.pop())` does and `assert f(stack)` may, which later statements rely on."""
        for call in (part for part in ast.walk(module_of(code)) if isinstance(part, ast.Call)):
            called = ast.unparse(call.func)
            if called.partition(".")[0] in setup.variables and not (
                called in self.helpers or ".assert" in called
            ):
                return True
            if called == self.name and mentioned(*call.args, *call.keywords) & setup.mutable:
                return True
        return False


def _code_of(node: ast.stmt, lines: list[str]) -> str:
    is_respelled = (
        (node.col_offset and node.lineno != node.end_lineno)
        or getattr(node, "decorator_list", None)
        # A class's attribute has no text of its own.
        or (isinstance(node, ast.Assign) and not hasattr(node.targets[0], "lineno"))
    )
    code = as_plain(node) or (ast.unparse(node) if is_respelled else text_of(lines, node))
    return without_self(without_pytest(code))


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
