"""Adding imports to a file where the default order of isort and ruff has them, and moving no other."""

import ast
import itertools
import re
import sys
from collections.abc import Container, Sequence

from specloom.python.definitions import below_docstring
from specloom.python.indents import leading, text_after, text_before
from specloom.python.line_changes import LineChange, changes_between
from specloom.python.scopes import Imported, Module, imported_by
from specloom.python.syntax import Definition, last_line
from specloom.python.tidy import Import

FUTURE, STANDARD, THIRD_PARTY, FIRST_PARTY, RELATIVE = range(5)
WIDTH = 88


def import_changes(
    file: Module, imports: Sequence[Imported], first_party: Container[str]
) -> list[LineChange]:
    """`first_party` holds the top-level names of the project's own modules."""
    if block := _opening_imports(file, imports):
        head = file.lines[: last_line(block[-1])]
        lines = head
        for each in imports:
            lines = _with_import(Module("\n".join(lines)), each, first_party, file.unit)
        return changes_between(head, lines)
    return [_first_block(file, import_lines(imports, first_party, file.unit))] if imports else []


def import_lines(
    imports: Sequence[Imported], first_party: Container[str] = (), unit: str = "    "
) -> list[str]:
    lines = [str(imports[0])]
    for each in imports[1:]:
        lines = _with_import(Module("\n".join(lines)), each, first_party, unit)
    return lines


def _opening_imports(file: Module, new: Sequence[Imported] = ()) -> list[ast.stmt]:
    """The first run of imports. Only `__version__` and its like may stand above it."""
    body = below_docstring(file.tree)
    if all(each.module != "__future__" for each in new):
        body = list(itertools.dropwhile(_is_metadata, body))
    block = list(itertools.takewhile(lambda node: isinstance(node, Import), body))
    # A line can't be added inside `import a; b()`.
    following = body[len(block) : len(block) + 1]
    return [node for node in block if all(last_line(node) < each.lineno for each in following)]


def _is_metadata(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant() | ast.List() | ast.Tuple()):
            return name.startswith("__")
    return False


def _first_block(file: Module, lines: list[str]) -> LineChange:
    """Below a docstring, a shebang, a coding line or a licence."""
    body = below_docstring(file.tree)
    if len(body) < len(file.tree.body):
        at = last_line(file.tree.body[0])
    else:
        at = next((at for at, line in enumerate(file.lines) if not line.startswith("#")), len(file.lines))
        at = min([at, *map(file.start_with_comments, body[:1])])
    blank = len(list(itertools.takewhile(lambda line: not line.strip(), file.lines[at:])))
    wanted = 0 if not body else 2 if isinstance(body[0], Definition) else 1
    if at and blank > wanted:
        return LineChange(at + 1, at + 1, [*lines, *[""] * (wanted - blank + 1)])
    return LineChange(at, at, [*[""] * bool(at), *lines, *[""] * (wanted - blank)])


def _with_import(head: Module, new: Imported, first_party: Container[str], unit: str) -> list[str]:
    block, lines = _opening_imports(head), list(head.lines)
    alike = [node for node in block if _can_hold(node, new)]
    # A file with two such lines keeps one name to a line.
    match alike:
        case [ast.ImportFrom() as node] if not text_before(lines, node) and ";" not in text_after(
            lines, node
        ):
            lines = _merged(lines, node, new.member, unit)
            # With a new first name, it may now belong above a `from x import y as z`.
            renaming = (
                each
                for each in block
                if each.lineno < node.lineno and imported_by(each)[0].module == new.module
            )
            if later := next((each for each in renaming if _order(imported_by(each)[0]) > _order(new)), None):
                at, start, end = (
                    later.lineno - 1,
                    node.lineno - 1,
                    last_line(node) + len(lines) - len(head.lines),
                )
                lines[at:end] = [*lines[start:end], *lines[at:start]]
            return lines
    section, keys = _section(new, first_party), {node: imported_by(node)[0] for node in block}
    peers = [node for node in block if _section(keys[node], first_party) == section]
    earlier = [node for node in peers if _order(keys[node]) <= _order(new)]
    above = [node for node in block if _section(keys[node], first_party) < section]
    if earlier or (above and not peers):
        at = last_line((earlier or above)[-1])
        lines[at:at] = [*[""] * (not earlier), str(new)]
    else:
        below = (peers or block)[0]
        # Comments above the first import are about the file.
        at = below.lineno - 1 if below is block[0] else head.start_with_comments(below)
        lines[at:at] = [str(new), *[""] * (not peers)]
    return lines


def _can_hold(node: ast.stmt, new: Imported) -> bool:
    return not new.alias and all(
        new.member and each.member not in ("", "*") and each.module == new.module and not each.alias
        for each in imported_by(node)
    )


def _merged(lines: list[str], node: ast.ImportFrom, member: str, unit: str) -> list[str]:
    later = next((each for each in node.names if _member_order(each.name) > _member_order(member)), None)
    near = later or node.names[-1]
    at, before, after = near.lineno - 1, text_before(lines, near), text_after(lines, near)
    if before.isspace() and re.fullmatch(r",\s*(?:#.*)?", after):
        while later and lines[at - 1].lstrip().startswith("#"):
            at -= 1
        lines.insert(at + (not later), f"{leading(before)}{member},")
        return lines
    lines[at] = before + (f"{member}, {near.name}" if later else f"{near.name}, {member}") + after
    start, _, names = lines[at].partition(" import ")
    if node.lineno == last_line(node) and len(lines[at]) > WIDTH and re.fullmatch(r"[\w, ]+", names):
        lines[at : at + 1] = [
            f"{start} import (",
            *(f"{unit}{each}," for each in re.findall(r"\w+", names)),
            ")",
        ]
    return lines


def _section(each: Imported, first_party: Container[str]) -> int:
    top = each.module.partition(".")[0]
    if not top:
        return RELATIVE
    if top in sys.stdlib_module_names:
        return FUTURE if top == "__future__" else STANDARD
    return FIRST_PARTY if top in first_party else THIRD_PARTY


def _order(each: Imported) -> tuple[object, ...]:
    name = each.module.lstrip(".")
    nearness = len(name) - len(each.module)
    return bool(each.member), nearness, _natural(name), name, _member_order(each.member), each.alias


def _member_order(name: str) -> tuple[bool, int, str, str]:
    """Constants, then classes, then the rest."""
    kind = 0 if len(name) > 1 and name.isupper() else 1 if name[:1].isupper() else 2
    return name != "*", kind, _natural(name), name


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name.lower())
