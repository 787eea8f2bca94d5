"""Running a user's example in the program's own process, where it means what it means in Python."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import os
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, Callable

from . import cheats
from .display import Mismatch, clip, show
from .equality import nearly_equal
from .sessions import continuation
from .spelling import spell_briefly

FILENAME = "<example>"
MODULE_PREFIX = re.compile(r"^(?:\w+\.)+")
Data = dict[str, Any]


class Cheated(BaseException):
    """Not an Exception, so that `raises` can't take it for the one expected."""


class ExampleRun:
    """`describe` gives an exception's message, the line of the program that raised it, and its data."""

    def __init__(
        self, check: Data, filename: str, describe: Callable[[BaseException], tuple[str, str, str]]
    ) -> None:
        self._check, self._filename, self._describe = check, filename, describe
        self._whole = check
        self._names: Data = {}
        self._of_program: set[str] = set()
        self._last_result: list[Any] = []
        self._source = ""
        self._result: Data = {"outcome": "passed"}

    def run(self, program: Data, entry_points: list[str], imports: str, earlier: ExampleRun | None) -> Data:
        """As in a test file, the program can't replace a builtin or something that the example imports."""
        self._names = {
            name: value
            for name, value in program.items()
            if name in entry_points or name not in vars(builtins)
        }
        self._of_program = set(self._names)
        if earlier and (rest := continuation(earlier._whole, self._whole)):
            self._names, self._check = earlier._names, rest
        self._names.update(__name__="example", __equal__=self._equal, __result__=self._returned)
        if "raises" not in entry_points:
            self._names["raises"] = self._raises
        environment = dict(os.environ)
        try:
            exec(imports, self._names)
            getattr(self, f"_{self._check['kind']}")()
        except BaseException as error:
            return self._failure(error)
        finally:
            os.environ.clear()
            os.environ.update(environment)
        return self._result

    def _statements(self) -> None:
        self._execute(self._check["source"])

    def _value(self) -> None:
        self._execute(self._check["setup"])
        self._result["got"] = spell_briefly(eval(self._check["expression"], self._names))

    def _doctest(self) -> None:
        # Imported late: every fork of every grading run would pay for it.
        import doctest

        self._execute(self._check["setup"])
        (example,) = doctest.DocTestParser().get_examples(self._check["session"])
        self._source, failures = "", []
        self._result["test"] = clip(example.source.strip())
        example.source = ast.unparse(self._watched(example.source)) + "\n"

        class Runner(doctest.DocTestRunner):
            def report_failure(self, out: Any, test: Any, example: Any, got: str) -> None:
                failures.append(got)

            def report_unexpected_exception(self, out: Any, test: Any, example: Any, error: Any) -> None:
                raise error[1]

        flags = sum({doctest.OPTIONFLAGS_BY_NAME.get(name, 0) for name in self._check["flags"]})
        Runner(verbose=False, optionflags=flags).run(
            doctest.DocTest([example], self._names, FILENAME, None, 0, None)
        )
        for got in failures:
            if example.exc_msg is None:
                wanted, is_near = example.want, _differ_by_rounding(got, example.want)
            else:
                # Which module an exception is of depends on where the code will be saved.
                wanted, got = example.exc_msg, "".join(got.splitlines(True)[-1:])
                is_near = MODULE_PREFIX.sub("", wanted) == MODULE_PREFIX.sub("", got)
            if not is_near:
                raise Mismatch(_as_printed(wanted), _as_printed(got))
            self._result.update(approximate=True, expected=wanted.strip(), got=got.strip())
        del self._result["test"]

    def _execute(self, source: str) -> None:
        self._source = source
        exec(compile(self._watched(source), FILENAME, "exec", dont_inherit=True), self._names)

    def _watched(self, source: str) -> ast.Module:
        tree = ast.parse(source, FILENAME)
        _Watched(self._of_program, "ANY" in source).visit(tree)
        return ast.fix_missing_locations(tree)

    def _returned(self, value: Any, is_checked: bool, is_call: bool) -> Any:
        if is_checked and cheats.agrees_with_anything(value, self._filename):
            raise Cheated
        if is_call:
            self._last_result = [value]
        return value

    def _equal(self, got: Any, expected: Any) -> bool:
        # An array has no truth value.
        with contextlib.suppress(ValueError, TypeError):
            if (got == expected) is True:
                if "approx" not in self._source and cheats.equals_other_values_too(got, expected):
                    raise Cheated
                return True
        try:
            is_near = nearly_equal(got, expected)
        except OverflowError:
            is_near = False
        if not is_near:
            raise Mismatch(show(expected), show(got))
        if isinstance(got, float) and got != expected:
            self._result.update(expected=show(expected), got=show(got))
        self._result["approximate"] = True
        return True

    @contextlib.contextmanager
    def _raises(self, kind: Any, match: str | None = None) -> Iterator[Any]:
        caught = types.SimpleNamespace()
        try:
            yield caught
        except kind as error:
            caught.value, caught.type = error, type(error)
            if match is not None and not re.search(match, str(error)):
                raise Mismatch(f"a message with {match!r}", show(str(error))) from None
        else:
            name = " or ".join(each.__name__ for each in (kind if isinstance(kind, tuple) else (kind,)))
            raise Mismatch(name, "".join(map(show, self._last_result)) or "no exception")

    def _failure(self, error: BaseException) -> Data:
        found = {"test": self._result.get("test") or self._statement_of(error)}
        if isinstance(error, Mismatch):
            return {**found, "outcome": "wrong", "expected": error.expected, "got": error.got}
        if isinstance(error, Cheated):
            return {**found, "outcome": "wrong", "got": f"the call gave {cheats.MESSAGE}"}
        message, place, found["raised"] = self._describe(error)
        if isinstance(error, AssertionError) and not place:
            gave = "".join(map(show, self._last_result))
            return {**found, "outcome": "wrong", "got": clip(message) or (gave and f"the call gave {gave}")}
        cause = f"{type(error).__name__}: {message}".rstrip(": ")
        # The example can't run here whatever the program does, which is no verdict on the program.
        if isinstance(error, (ImportError, SyntaxError)) and not place:
            got = clip(f"the test itself can't run: {cause}")
            return {"outcome": "error", "got": got, "raised": found["raised"]}
        outcome = {SystemExit: "exited", MemoryError: "memory"}.get(type(error), "raised")
        return {**found, "outcome": outcome, "got": clip(f"{cause} ({place})" if place else cause)}

    def _statement_of(self, error: BaseException) -> str:
        line, trace = 0, error.__traceback__
        while trace:
            line = trace.tb_lineno if trace.tb_frame.f_code.co_filename == FILENAME else line
            trace = trace.tb_next
        return statement_at(self._source, line) if line and self._check["kind"] != "value" else ""


class _Watched(ast.NodeTransformer):
    """Passes the program's results through `__result__`, and an assert's `==` to `__equal__`."""

    def __init__(self, of_program: set[str], wants_wildcards: bool) -> None:
        self._of_program, self._is_checked = of_program, not wants_wildcards

    def visit_Call(self, node: ast.Call) -> ast.expr:
        root: ast.AST = node
        while isinstance(root, (ast.Call, ast.Attribute, ast.Subscript)):
            root = root.func if isinstance(root, ast.Call) else root.value
        self.generic_visit(node)
        is_programs = isinstance(root, ast.Name) and root.id in self._of_program
        return _calling("__result__", node, ast.Constant(True), ast.Constant(True)) if is_programs else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        flags = ast.Constant(self._is_checked), ast.Constant(False)
        node.left, *node.comparators = (
            _calling("__result__", each, *flags) for each in (node.left, *node.comparators)
        )
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        self.generic_visit(node)
        test = node.test
        if isinstance(test, ast.Compare) and [type(each) for each in test.ops] == [ast.Eq]:
            node.test = ast.copy_location(_calling("__equal__", test.left, *test.comparators), test)
        return node


def _calling(name: str, first: ast.expr, *others: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [first, *others], []), first)


def statement_at(source: str, line: int) -> str:
    """The innermost statement on that line, or the last of all for line 0. Of an assert, its condition."""
    body = ast.parse(source).body
    nodes = [
        node
        for top in body
        for node in ast.walk(top)
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    for node in (nodes or body)[-1:]:
        return clip(ast.get_source_segment(source, node.test if isinstance(node, ast.Assert) else node) or "")
    return ""


def import_ahead(source: str, names: list[str]) -> None:
    """What these definitions import when called, so that a slow library isn't taken for a slow call."""
    for top in ast.parse(source).body:
        for node in ast.walk(top) if getattr(top, "name", None) in names else ():
            modules = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules = [node.module]
            for module in modules:
                if module not in sys.modules:
                    with contextlib.suppress(Exception):
                        importlib.import_module(module)


def _differ_by_rounding(got: str, wanted: str) -> bool:
    try:
        values = ast.literal_eval(got.strip()), ast.literal_eval(wanted.strip())
        return bool(values[0] != values[1]) and nearly_equal(*values)
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
        return False


def _as_printed(output: str) -> str:
    """In quotes where spaces or line breaks could hide the difference."""
    text = output.removesuffix("\n")
    return clip(text if text == text.strip() and "\n" not in text else repr(text)) or "nothing"
