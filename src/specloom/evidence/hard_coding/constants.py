"""The constants that code and evidence spell out. Each is kept as its `repr`, so that 1 is not True."""

import ast
import re
from collections.abc import Sequence

from specloom.core.cached import cached_property
from specloom.core.checks import Pytest
from specloom.core.task import Example, Task
from specloom.python.codebase import Codebase
from specloom.python.definitions import last_name
from specloom.python.members import case_at, support_of
from specloom.python.syntax import Function, literal_in, module_of
from specloom.spec.examples.parser import source_of

Constants = set[str]
# Arguments that honest code answers outright, before its general case.
GUARDED = {"0", "''", "None"}
BASE_CASES = {*GUARDED, "1", "2", "3", "True", "False"}
# An example with more tests than this stands for their whole files, which is quicker than finding each.
MOST_TESTS_FOUND = 20
# A number or a quoted text inside another text, as in the output of a doctest.
LITERAL_IN_TEXT = re.compile(r"""(?<![\w.])(\d+(?:\.\d+)?)|"([^"\n]{0,200})"|'([^'\n]{0,200})'""")


def constants_of(*nodes: ast.AST) -> Constants:
    found = set()
    for node in nodes:
        found |= {repr(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return found


def is_fixed(node: ast.expr, pinned: Sequence[str] = ()) -> bool:
    """Tell whether an expression always has one value, given that the variables in `pinned` do."""
    for part in ast.walk(node):
        if isinstance(part, ast.Call | ast.Attribute | ast.Lambda | ast.Await | ast.Yield):
            return False
        if isinstance(part, ast.Name) and part.id not in pinned:
            return False
    return True


class GivenValues:
    """The values that a task's examples and tests hold, which its author could have copied."""

    def __init__(self, task: Task, project: Codebase) -> None:
        self._task, self._project = task, project

    @cached_property
    def constants(self) -> Constants:
        """All of them, arguments and answers alike, with those of the tests' fixtures and data."""
        found = constants_of(*self._support())
        for parts in self._code:
            found |= constants_of(*parts)
        texts = [example.text for example in self._task.examples]
        texts += [literal_in(value) for value in found if value[0] in "'\"" and ">>>" in value]
        for number, *quoted in LITERAL_IN_TEXT.findall("\n".join(texts)):
            found.add(number or repr("".join(quoted)))
        return found

    def arguments_of(self, name: str) -> list[list[Constants]]:
        """For each example, the constants in each of its calls of a function."""
        return [
            _arguments_of(name, calls, parts) for calls, parts in zip(self._calls, self._code, strict=True)
        ]

    def is_asked_for(self, constants: Constants) -> bool:
        """Tell whether the requirement names all these values outside its examples."""
        quoted = [
            example.text for example in self._task.examples if example.origin in ("requirement", "assert")
        ]
        for constant in constants:
            word = re.compile(rf"(?i)(?<!\w){re.escape(constant.strip(chr(39)))}(?!\w)")
            if len(word.findall(self._task.requirement)) <= len(word.findall("\n".join(quoted))):
                return False
        return True

    def telling(self, constants: Constants) -> Constants:
        """Pick those that nothing but the evidence accounts for: no base case, and not asked for."""
        return {value for value in constants & self.constants - BASE_CASES if not self.is_asked_for({value})}

    @cached_property
    def _code(self) -> list[list[ast.stmt]]:
        return [self._code_of(example) for example in self._task.examples]

    def _code_of(self, example: Example) -> list[ast.stmt]:
        if not (self._task.kind == "change" and isinstance(example.check, Pytest)):
            return module_of(example.text if example.origin == "tests" else source_of(example)).body
        # A change's example only names its tests.
        parts = []
        for node in _nodes_of(example):
            if case := case_at(self._project, node):
                parts += [case.node] if self._project.is_test(case.path) else _docstring_of(case.node)
            elif node.endswith(".py") and self._project.is_test(node):
                parts += self._project.module(node).tree.body
        return parts

    @cached_property
    def _calls(self) -> list[list[ast.Call]]:
        return [_calls_in(parts) for parts in self._code]

    def _support(self) -> list[ast.stmt]:
        """List the fixtures, helpers and data of the tests. For many tests, that is all of their files."""
        nodes = [node for example in self._task.examples for node in _nodes_of(example)]
        support = []
        if len(nodes) > MOST_TESTS_FOUND:
            for path in filter(self._project.is_test, {node.partition("::")[0] for node in nodes}):
                support += self._project.module(path).tree.body
            return support
        for node in nodes:
            case = case_at(self._project, node)
            if case and self._project.is_test(case.path):
                support += [member.node for member in support_of(self._project, case)]
        return support


def _nodes_of(example: Example) -> Sequence[str]:
    nodes = example.check.nodes if isinstance(example.check, Pytest) else ()
    return nodes if len(nodes) <= MOST_TESTS_FOUND else sorted({node.partition("::")[0] for node in nodes})


def _docstring_of(definition: ast.stmt) -> list[ast.stmt]:
    is_documented = isinstance(definition, Function | ast.ClassDef) and ast.get_docstring(definition)
    return getattr(definition, "body", [])[:1] if is_documented else []


def _calls_in(statements: Sequence[ast.stmt]) -> list[ast.Call]:
    return [node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _arguments_of(name: str, calls: Sequence[ast.Call], statements: Sequence[ast.stmt]) -> list[Constants]:
    """List the constants of each call of `name`. If a call has none, look in a parametrised test's rows."""
    given = [constants_of(*call.args, *call.keywords) for call in calls if last_name(call.func) == name]
    if all(given):
        return given
    first_columns = []
    for statement in statements:
        for decorator in statement.decorator_list if isinstance(statement, Function) else ():
            for node in ast.walk(decorator):
                for row in node.elts if isinstance(node, ast.List) else ():
                    first_columns.append(constants_of(*getattr(row, "elts", [row])[:1]))
    return first_columns
