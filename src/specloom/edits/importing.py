"""Adding imports to a file and removing them. No other import moves: sorting is for the project's ruff."""

import ast
import copy
import itertools
from collections.abc import Collection, Container, Sequence

from specloom.python.definitions import below_docstring
from specloom.python.import_lines import from_lines, import_lines, order_of, section_of, shared_module
from specloom.python.indents import text_after, text_before
from specloom.python.line_changes import LineChange, changed_lines, lines_of, text_of_lines
from specloom.python.scopes import Imported, Module, imported_by
from specloom.python.syntax import Definition, last_line
from specloom.python.tidy import Import


def add_imports(text: str, imports: Sequence[Imported], first_party: Container[str]) -> str:
    """Put each import beside its like at the top of a file."""
    if not imports:
        return text
    file = Module(text)
    if not _opening_imports(file, imports):
        return _changed(text, [_first_block(file, import_lines(imports, first_party, file.unit))])
    for imported in dict.fromkeys(imports):
        file = Module(text)
        block = _opening_imports(file, imports)
        text = _changed(
            text, [_joined(file, block, imported) or _inserted(file, block, imported, first_party)]
        )
    return text


def remove_imports(text: str, names: Collection[str]) -> str:
    """Take out the top-level imports that bind `names`, where they have lines of their own."""
    file = Module(text)
    changes = []
    for node in file.tree.body if names else ():
        if not isinstance(node, Import) or _shares_line(file, node):
            continue
        gone = [alias for alias, one in zip(node.names, imported_by(node), strict=True) if one.name in names]
        if len(gone) == len(node.names):
            changes.append(LineChange(node.lineno - 1, last_line(node), []))
        elif all(_has_own_line(file, alias) for alias in gone):
            changes += [LineChange(alias.lineno - 1, alias.lineno, []) for alias in gone]
        else:
            rest = copy.copy(node)
            rest.names = [alias for alias in node.names if alias not in gone]
            line = ast.unparse(rest) + text_after(file.lines, node)
            changes.append(LineChange(node.lineno - 1, last_line(node), [line]))
    changed = _changed(text, changes)
    return changed if text.startswith("\n") else changed.lstrip("\n")


def _changed(text: str, changes: Sequence[LineChange]) -> str:
    return text_of_lines(changed_lines(lines_of(text), changes))


def _shares_line(file: Module, node: ast.stmt) -> bool:
    return bool(node.col_offset) or text_after(file.lines, node).lstrip().startswith(";")


def _has_own_line(file: Module, alias: ast.alias) -> bool:
    return text_before(file.lines, alias).isspace() and text_after(file.lines, alias).strip() in ("", ",")


def _opening_imports(file: Module, new: Sequence[Imported]) -> list[ast.stmt]:
    """Find the first run of imports. Only `__version__` and its like may stand above it."""
    body = below_docstring(file.tree)
    if all(imported.module != "__future__" for imported in new):
        body = list(itertools.dropwhile(_is_metadata, body))
    return list(
        itertools.takewhile(lambda node: isinstance(node, Import) and not _shares_line(file, node), body)
    )


def _is_metadata(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant() | ast.List() | ast.Tuple()):
            return name.startswith("__")
    return False


def _first_block(file: Module, lines: list[str]) -> LineChange:
    """Put a file's first imports below its docstring, shebang, coding line or licence."""
    body, old = below_docstring(file.tree), lines_of(file.text)
    if len(body) < len(file.tree.body):
        at = last_line(file.tree.body[0])
    else:
        at = len(list(itertools.takewhile(lambda line: line.startswith("#"), old)))
        at = min([at, *map(file.start_with_comments, body[:1])])
    blank = len(list(itertools.takewhile(lambda line: not line.strip(), old[at:])))
    if at:
        lines = ["", *lines]
    if body:
        wanted = 2 if isinstance(body[0], Definition) else 1
        lines = [*lines, *[""] * (wanted - blank)]
    return LineChange(at, at, lines)


def _joined(file: Module, block: Sequence[ast.stmt], new: Imported) -> LineChange | None:
    """Add a name to the one `from` statement of its module, unless that has comments to lose."""
    module = shared_module(new)
    alike = [node for node in block if module and {*map(shared_module, imported_by(node))} == {module}]
    # A file with two such statements keeps one name to a line.
    if len(alike) != 1:
        return None
    node = alike[0]
    if any("#" in line for line in file.lines[node.lineno - 1 : last_line(node) - 1]):
        return None
    names = imported_by(node)
    names.insert(sum(order_of(name) < order_of(new) for name in names), new)
    lines = from_lines(names, file.unit, is_wrapped=last_line(node) > node.lineno)
    lines[-1] += text_after(file.lines, node)
    return LineChange(node.lineno - 1, last_line(node), lines)


def _inserted(
    file: Module, block: Sequence[ast.stmt], new: Imported, first_party: Container[str]
) -> LineChange:
    """Give an import a line of its own: among those of its section, or else as a new section."""
    section = section_of(new, first_party)
    peers = [node for node in block if section_of(imported_by(node)[0], first_party) == section]
    if peers:
        above = [node for node in peers if order_of(imported_by(node)[0]) <= order_of(new)]
    else:
        above = [node for node in block if section_of(imported_by(node)[0], first_party) < section]
    gap = [] if peers else [""]
    if above:
        return LineChange(last_line(above[-1]), last_line(above[-1]), [*gap, str(new)])
    below = (peers or block)[0]
    # Comments above the first import are about the file.
    at = below.lineno - 1 if below is block[0] else file.start_with_comments(below)
    return LineChange(at, at, [str(new), *gap])
