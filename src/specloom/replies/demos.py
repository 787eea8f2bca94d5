"""The statements of a block that only try its answer out, or that can't run when it is imported."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from specloom.python.definitions import bound_by, last_name
from specloom.python.imports import import_for
from specloom.python.scopes import uses_in
from specloom.python.statements import Statement
from specloom.python.syntax import BUILTINS, Definition, Function, mentioned
from specloom.python.tidy import Import, base_name, changed_by, is_main_guard

TEST_NAME = re.compile(r"(?i)_*(?:run_?)?(?:test|main$|demo|example|benchmark)")
DEMO_HEADING = re.compile(r"(?im)^#\W*(?:example|usage|test|demo|driver|sample)")
PRINTS = frozenset({"print", "pprint", "display"})
TEST_RUNNERS = frozenset({"unittest", "doctest", "pytest", "timeit", "cProfile"})
WAITS = frozenset({"run", "run_forever", "serve_forever", "mainloop", "cmdloop", "show", "sleep"})


@dataclass
class Demos:
    """Of one block. `subjects` are the names that were asked for, and `defined` all that have a value."""

    block: Sequence[Statement]
    subjects: set[str]
    defined: set[str]
    # Demos and tests beyond doubt.
    plain: set[Statement] = field(default_factory=set)
    # Others that must stay out, each with the reason.
    unfit: dict[Statement, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        block = self.block
        self.start = next((at for at, each in enumerate(block) if each.names[0] & self.subjects), -1)
        self.runners = self._reaching(self.subjects)
        self._readers = self._reaching({"input", "stdin"}) - self.subjects
        self.tests = {name for each in block if self._is_test(each.node) for name in each.names[0]}
        self.tests -= self.subjects
        definitions = [each for each in block if isinstance(each.node, Definition)]
        self._needed = {name for each in definitions if each.names[0] - self.tests for name in each.names[1]}
        self._printers = {
            name
            for each in definitions
            if each.names[1] & PRINTS and not changed_by(each)
            for name in each.names[0]
        }
        bound, lost = set[str](), set[str]()
        for at, each in enumerate(block):
            node, binds = each.node, each.names[0]
            if node and not isinstance(node, Definition | Import) and not binds & self.subjects:
                if self._is_plain(each, node, at) or read_on_load(node) & lost:
                    self.plain.add(each)
                elif reason := self._fault(node, at):
                    self.unfit[each] = reason
            if each in self.plain or each in self.unfit:
                lost |= binds - bound
            else:
                bound, lost = bound | binds, lost - binds

    def runs_subject(self, node: ast.stmt) -> bool:
        return not isinstance(node, Definition) and bool(called(node) & self.runners)

    def _reaching(self, names: set[str]) -> set[str]:
        """With the definitions that use one of them, at any depth."""
        users: dict[str, set[str]] = {}
        for node in (each.node for each in self.block if isinstance(each.node, Definition)):
            for name in mentioned(node):
                users.setdefault(name, set()).add(node.name)
        found, waiting = set(names), list(names)
        while waiting:
            further = users.pop(waiting.pop(), set()) - found
            found |= further
            waiting += further
        return found

    def _is_test(self, node: ast.stmt | None) -> bool:
        if isinstance(node, ast.ClassDef):
            return "TestCase" in mentioned(*node.bases) or bool(re.match(r"Test(?![a-z])", node.name))
        if not isinstance(node, Function):
            return False
        if "pytest" in mentioned(*node.decorator_list):
            return True
        parts, is_runner = list(ast.walk(node)), node.name in self.runners
        shows = bool(mentioned(node) & PRINTS) or any(isinstance(each, ast.Assert) for each in parts)
        gives = any(isinstance(each, ast.Return | ast.Yield) and each.value for each in parts)
        if TEST_NAME.match(node.name):
            return (shows or is_runner) and not (gives and node.args.args)
        return shows and not gives and (node.name == "check" or (is_runner and not node.args.args))

    def _is_plain(self, statement: Statement, node: ast.stmt, at: int) -> bool:
        if isinstance(node, ast.Assert) or is_main_guard(node):
            return True
        if any(isinstance(each, Import) for each in ast.walk(node)) and not self.runs_subject(node):
            return False
        calls, names, is_above = called(node), read_on_load(node), at < self.start
        if calls & (self.tests | self._readers) or names & TEST_RUNNERS or _reads_input(node):
            return True
        if calls & {"exit", "quit"} or ("argv" in mentioned(node) and not statement.names[0] & self._needed):
            # A check of the platform may end the program.
            return not (is_above and isinstance(node, ast.If) and "argv" not in mentioned(node))
        if isinstance(node, ast.Expr):
            value = node.value.value if isinstance(node.value, ast.Await) else node.value
            outer = {last_name(value.func)} if isinstance(value, ast.Call) else calls
            if outer & self.subjects or (outer & self._printers and not is_above) or not calls:
                return True
        checks = any(isinstance(each, ast.Assert) for each in _on_load(node))
        if calls & PRINTS or checks or ("write" in calls and "stdout" in mentioned(node)):
            # Set-up may report its progress.
            is_set_up = is_above and (statement.names[0] or filled(node) - {"sys"})
            return self.runs_subject(node) or not is_set_up
        return False

    def undefined_in(self, node: ast.stmt) -> str:
        """Why it would crash as it loads, if it reads a name that no usual import gives either."""
        unknown = (
            ()
            if "*" in self.defined
            else sorted(read_on_load(node) - self.defined - BUILTINS - bound_by(node))
        )
        name = next((each for each in unknown if not import_for(each, ast.unparse(node))), "")
        return name and f"nothing defines `{name}`"

    def _fault(self, node: ast.stmt, at: int) -> str:
        # A value that the answer needs stays, so that the failure can say what is missing.
        if not bound_value(node) and (reason := self.undefined_in(node)):
            return reason
        if any(isinstance(each, ast.Await | ast.Return | ast.Yield) for each in _on_load(node)):
            return "it can't stand outside a function"
        waits = called(node) & WAITS or ast.unparse(node).startswith("while True")
        return "an import would wait for it" if waits and at > self.start and not bound_value(node) else ""


def _reads_input(node: ast.stmt) -> bool:
    """To name the stream, as in `read = sys.stdin.readline`, is not yet to read it."""
    for part in _on_load(node):
        match part:
            case ast.Call(func=ast.Name(id="input") | ast.Attribute(attr="parse_args")):
                return True
            case ast.Call() | ast.For() | ast.comprehension() if "stdin" in mentioned(
                getattr(part, "iter", part)
            ):
                return True
    return False


def bound_value(node: ast.stmt | None) -> ast.expr | None:
    return node.value if isinstance(node, ast.Assign | ast.AnnAssign) else None


def read_on_load(node: ast.stmt) -> set[str]:
    loaded = set(_on_load(node))
    return {use.name for use in uses_in(node) if use.node in loaded and use.kind != "hint"}


def called(node: ast.stmt) -> set[str]:
    """The functions and methods that a statement calls as it runs."""
    return {last_name(each.func) for each in _on_load(node) if isinstance(each, ast.Call)}


def filled(node: ast.stmt) -> set[str]:
    """The names whose items or attributes it sets, or whose methods it calls for their effect."""
    names = set()
    for part in _on_load(node):
        match part:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                names.add(base_name(part))
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
                names.add(base_name(method))
    return names - {""}


def _on_load(node: ast.AST) -> Iterator[ast.AST]:
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        if isinstance(each, Function):
            waiting += [*each.decorator_list, each.args]
        elif not isinstance(each, ast.Lambda):
            waiting += ast.iter_child_nodes(each)
