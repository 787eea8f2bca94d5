"""The examples as a pytest file that checks what the sandbox checked."""

import ast
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from specloom.core.checks import Doctest, Statements
from specloom.core.task import Task
from specloom.python.imports import imports_for
from specloom.python.syntax import module_of, names_in, undefined_names
from specloom.sandbox.inside.equality import nearly_equal
from specloom.sandbox.inside.sessions import continuation
from specloom.spec.example_names import origins_of_names

CHECK_DOCTEST = '''def check_doctest(session: str, /, **names: object) -> None:
    """Fail unless the session prints what it shows."""
    test = doctest.DocTestParser().get_doctest(session, names, "example", None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(test).failed'''

KEEP_ENVIRONMENT = '''@pytest.fixture(autouse=True)
def own_environment() -> Iterator[None]:
    """Undo what a test does to the environment's variables."""
    with patch.dict(os.environ):
        yield'''


@dataclass(frozen=True)
class Checked:
    check: Statements | Doctest
    # It passed only thanks to a tolerance.
    approximate: bool


@dataclass(frozen=True)
class Loading:
    """How a test file gets at the code. Paths are relative to its own folder."""

    module: str
    # A folder to put on the path first.
    import_root: str = ""
    # The code's file, where no name imports it.
    path: str = ""
    # The module of each name that isn't this one's.
    elsewhere: Mapping[str, str] = field(default_factory=dict)
    # The names that the code is known to have. Beside a star import, no other can be taken for its own.
    defined: frozenset[str] = frozenset()


def pytest_file(
    task: Task, checked: Sequence[Checked], loading: Loading, test_name: str, joined: bool = True
) -> str:
    """`test_name` has a place for each test's number. `joined`: the examples of one session make one test."""
    sources = [example.check.source for example in checked]
    imports, names = origins_of_names(task, sources)
    if any(map(_has_star_import, sources)):
        plain_names = origins_of_names(task, [source for source in sources if not _has_star_import(source)])[
            1
        ]
        names = [name for name in names if name in plain_names or name in loading.defined]

    sessions: list[list[str]] = []
    for number, example in enumerate(checked):
        rest = (
            continuation(vars(checked[number - 1].check), vars(example.check)) if number and joined else None
        )
        if rest:
            sessions[-1].append(
                _body(replace(example, check=type(example.check)(**rest)), example.check, task)
            )
        else:
            sessions.append([_body(example, example.check, task)])
    bodies = ["\n".join(session) for session in sessions]
    tests = [
        f"def {test_name.format(number)}() -> None:\n{as_function_body(body)}"
        for number, body in enumerate(bodies, 1)
    ]

    needed = {name for body in bodies for name in undefined_names(body)}
    helpers = []
    if "nearly_equal" in needed:
        helpers.append(inspect.getsource(nearly_equal).strip())
    if "check_doctest" in needed:
        helpers.append(CHECK_DOCTEST)
    if any("environ" in body for body in bodies):
        helpers.append(KEEP_ENVIRONMENT)
    own, statements = _loading(names, loading)
    # pytest would take such a name for a test.
    statements += [f"{name}.__test__ = False" for name in names if name.lower().startswith("test")]
    ours = "\n".join([*statements, *helpers])
    imports += imports_for((undefined_names(ours) | (needed & {"pytest"})) - {*names}, f"{ours} pytest.")
    head = [*_grouped([*imports, *own], loading.module.partition(".")[0]), "\n".join(statements)]
    return "\n\n\n".join(filter(None, ["\n\n".join(filter(None, head)), *helpers, *tests])) + "\n"


def _loading(names: Sequence[str], loading: Loading) -> tuple[list[str], list[str]]:
    """An import for among the others, or else statements for after them."""
    if not names:
        return [], []
    if loading.path:
        run = f'CODE = runpy.run_path(str(Path(__file__).parent / "{_escaped(loading.path)}"))'
        return [], [run, *(f'{name} = CODE["{name}"]' for name in names)]
    taken = defaultdict(list)
    for name in sorted(names, key=_import_order):
        taken[loading.elsewhere.get(name, loading.module)].append(name)
    imports = [f"from {module} import {', '.join(own)}" for module, own in sorted(taken.items())]
    if loading.import_root:
        folder = "Path(__file__).parent"
        if loading.import_root != ".":
            folder = f'({folder} / "{_escaped(loading.import_root)}").resolve()'
        return [], [f"sys.path.insert(0, str({folder}))", "", *imports]
    return imports, []


def _escaped(path: str) -> str:
    return path.encode("unicode_escape").decode().replace('"', '\\"')


def _import_order(name: str) -> tuple[bool, bool, str]:
    return not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()


def _grouped(imports: Sequence[str], package: str) -> list[str]:
    """As isort has them: the standard library, other libraries, the project."""
    members: dict[str, list[str]] = defaultdict(list)
    for statement in dict.fromkeys(imports):
        head, _, names = statement.partition(" import ")
        members[head] += names.split(", ") if names else []
    groups: list[list[str]] = [[], [], []]
    for head in sorted(members, key=lambda head: (head.startswith("from "), head.lower())):
        top = re.split(r"[ .]", head)[1]
        names = ", ".join(sorted(set(members[head]), key=_import_order))
        group = 2 if top == package else 0 if top in sys.stdlib_module_names else 1
        groups[group].append(f"{head} import {names}" if names else head)
    return ["\n".join(group) for group in groups]


def _body(checked: Checked, whole: Statements | Doctest, task: Task) -> str:
    check = checked.check
    if isinstance(check, Statements):
        return _with_pytest(check.source, checked.approximate, task.name != "raises")
    # What the session's statement reads, unless Python has it built in.
    read = names_in(ast.unparse(module_of(check.source).body[-1]))[1]
    given = sorted(
        read & {*names_in(getattr(whole, "setup", ""))[0], *undefined_names(whole.source), task.name}
    )
    lines = "".join(f"\n    {line!r}" for line in check.session.splitlines(keepends=True))
    rest = "".join(f"\n    {name}={name}," for name in given)
    return "\n".join(filter(None, [check.setup, f"check_doctest({lines},{rest}\n)"]))


def _with_pytest(source: str, needs_tolerance: bool, has_raises: bool) -> str:
    tree, changed = module_of(source), False
    for node in ast.walk(tree):
        match node:
            case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])) if (
                needs_tolerance
            ):
                node.test, changed = ast.Call(ast.Name("nearly_equal"), [left, right], []), True
            case ast.Call(func=ast.Name(id="raises")) if has_raises:
                node.func, changed = ast.Attribute(ast.Name("pytest"), "raises"), True
    return ast.unparse(tree) if changed else source


def _has_star_import(source: str) -> bool:
    return any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(module_of(source)))


def as_function_body(body: str) -> str:
    if _has_star_import(body):
        # No function may hold one, and at the top of the file it would reach the other tests.
        lines = "".join(f"\n    {line!r}" for line in body.splitlines(keepends=True))
        body = f"exec({lines},\n    dict(globals()),\n)"
    # Indenting would change a string that spans lines, so such a test is written out anew.
    spans_lines = re.search(r"'''|\"\"\"|\\\n", body)
    text = ast.unparse(module_of(body)) if spans_lines else body
    return "\n".join(line and f"    {line}" for line in text.split("\n"))
