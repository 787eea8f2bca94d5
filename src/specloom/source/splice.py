"""Putting a definition into a file. Lines are replaced or inserted whole, so no other byte can change."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specloom.source.indents import indent_unit, leading, reindented
from specloom.source.segments import statements_in
from specloom.source.syntax import (
    BUILTINS,
    Definition,
    Function,
    defines,
    first_line,
    is_stub,
    names_in,
    parse,
    undefined_names,
)
from specloom.source.tidy import Import, is_main_guard

ACCESSORY = re.compile(r"\boverload$|\.(?:setter|deleter)$")


@dataclass(frozen=True)
class Change:
    """The old lines `start` to `end`, counted as a slice, give way to `lines`."""

    start: int
    end: int
    lines: Sequence[str]


def find_definition(module: ast.Module, name: str, owner: str) -> Definition | None:
    """The last of that name, which is the one in force. An overload or a property's setter is not it."""
    named = _all_named(module, name, owner)
    return next(
        (
            node
            for node in reversed(named)
            if not any(map(ACCESSORY.search, map(ast.unparse, node.decorator_list)))
        ),
        None,
    )


def _all_named(module: ast.Module, name: str, owner: str) -> list[Definition]:
    scope = find_definition(module, owner, "") if owner else module
    return [node for node in scope.body if defines(node, name)] if scope else []


def changes_for(text: str, code: str, name: str, owner: str, importable: Mapping[str, str]) -> list[Change]:
    """What puts `code`'s definition of `name`, with its new helpers and imports, into the file `text`."""
    code = _without_one_liners(code)
    module, written = parse(text), parse(code)
    new = written and find_definition(written, name, "")
    if not (module and new):
        return []
    lines, unit, (taken, read) = text.split("\n"), indent_unit(text), names_in(text)
    # A new name must not hide one that the file's other functions use.
    taken |= read if "import *" in text else read & BUILTINS
    old, home = find_definition(module, name, owner), find_definition(module, owner, "")
    imports = [importable[each] for each in sorted(undefined_names(code) - taken) if each in importable]
    helpers: list[str] = []
    for statement in statements_in(code):
        if isinstance(statement.node, Import):
            imports += _new_names_only(statement.node, taken)
        elif statement.node and not defines(statement.node, name) and not statement.names[0] & taken:
            helpers += [*reindented(statement.text, 1, statement.text.count("\n") + 1, "", "", unit), "", ""]
    overloads = _all_named(module, name, owner)
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef) and is_stub(old):
        main = _filled_class(lines, old, code, new, unit)
    elif old:
        main = [_replacement(lines, old, code, new, unit)]
    elif overloads or home:
        main = [_after(lines, [*(home.body if home else ()), *overloads][-1], code, [new], unit)]
    else:
        added = [*helpers, *reindented(code, first_line(new), new.end_lineno or 0, "", "", unit)]
        main, helpers = [_addition(lines, module, added, bool(imports))], []
    above = _start_with_comments(lines, home or next(iter(overloads), None))
    changes = [_imports(lines, module, imports), Change(above, above, helpers), *main]
    return [change for change in changes if change.lines]


def applied(original: bytes, changes: Sequence[Change], encoding: str) -> bytes:
    """Raises `UnicodeEncodeError` where the file's encoding can't hold the new text."""
    mark = b"\xef\xbb\xbf" if encoding == "utf-8-sig" else b""
    lines = original.removeprefix(mark).splitlines(keepends=True)
    endings = [line[len(line.rstrip(b"\r\n")) :] for line in lines]
    newline = max((b"\n", b"\r\n", b"\r"), key=endings.count)
    for change in reversed(changes):
        new = [line.encode(encoding.removesuffix("-sig")) + newline for line in change.lines]
        if 0 < change.start == len(lines) and not lines[-1].endswith((b"\n", b"\r")):
            lines[-1] += newline
        lines[change.start : change.end] = new
    return mark + b"".join(lines)


def _new_names_only(node: Import, taken: set[str]) -> list[str]:
    """`import a.b` binds `a`, which `import a.c` may have bound without it."""
    node.names = [each for each in node.names if (each.asname or each.name) not in taken]
    is_late = isinstance(node, ast.ImportFrom) and node.module == "__future__"
    return [ast.unparse(node)] if node.names and not is_late else []


def _without_one_liners(code: str) -> str:
    """A body must be on lines of its own to go beneath another header."""
    tree, lines = parse(code), code.split("\n")
    bodies = [node.body[0] for node in ast.walk(tree or ast.Pass()) if isinstance(node, Definition)]
    is_cramped = any(lines[each.lineno - 1].encode()[: each.col_offset].strip() for each in bodies)
    return ast.unparse(tree) + "\n" if tree and is_cramped else code


def _after(lines: list[str], sibling: ast.stmt, code: str, nodes: Sequence[ast.stmt], unit: str) -> Change:
    margin, added = leading(lines[sibling.lineno - 1]), []
    for node in nodes:
        old_margin = leading(code.split("\n")[node.lineno - 1])
        added += ["", *reindented(code, first_line(node), node.end_lineno or 0, old_margin, margin, unit)]
    return Change(sibling.end_lineno or 0, sibling.end_lineno or 0, added)


def _filled_class(
    lines: list[str], old: ast.ClassDef, code: str, new: ast.ClassDef, unit: str
) -> list[Change]:
    """Each method's stub is filled in, and new members follow them."""
    methods = {node.name: node for node in old.body if isinstance(node, Function)}
    if not methods:
        return [_replacement(lines, old, code, new, unit)]
    written = {node.name: node for node in new.body if isinstance(node, Function)}
    others = [
        node
        for node in new.body
        if getattr(node, "name", "") not in methods and not isinstance(node, ast.Expr | ast.Pass)
    ]
    fillings = [
        _replacement(lines, node, code, written[name], unit)
        for name, node in methods.items()
        if name in written
    ]
    return [
        *sorted(fillings, key=lambda change: change.start),
        _after(lines, old.body[-1], code, others, unit),
    ]


def _replacement(lines: list[str], old: Definition, code: str, new: Definition, unit: str) -> Change:
    margin, end = leading(lines[old.lineno - 1]), old.end_lineno or 0
    body = new.body[1:] if ast.get_docstring(new) is not None and len(new.body) > 1 else new.body
    if not is_stub(old):
        # The user's decorators stay.
        start = new.lineno if old.decorator_list else first_line(new)
        return Change(old.lineno - 1, end, reindented(code, start, new.end_lineno or 0, "", margin, unit))
    # So do a stub's signature, docstring and comments.
    written = code.split("\n")
    start = _start_with_comments(written, body[0]) + 1
    placeholders = old.body[1:] if ast.get_docstring(old) is not None else old.body
    first = placeholders[0] if placeholders else old.body[0]
    before = lines[first.lineno - 1].encode()[: first.col_offset].decode()
    inner = margin + unit if before.strip() else before
    filling = reindented(code, start, new.end_lineno or 0, leading(written[body[0].lineno - 1]), inner, unit)
    remark = lines[end - 1].encode()[old.end_col_offset :].decode()
    if before.strip():
        documented = [] if placeholders else [inner + (ast.get_source_segment("\n".join(lines), first) or "")]
        return Change(first.lineno - 1, end, [before.rstrip("; ") + remark, *documented, *filling])
    kept = [inner + remark.strip()] if placeholders and "#" in remark else []
    return Change(first.lineno - 1 if placeholders else end, end, [*kept, *filling])


def _addition(lines: list[str], module: ast.Module, added: list[str], after_imports: bool) -> Change:
    """Above a closing `__main__` guard, which may call it."""
    if module.body and is_main_guard(module.body[-1]):
        at = _start_with_comments(lines, module.body[-1])
        return Change(at, at, [*added, "", ""])
    count = len(lines) - (not lines[-1])
    blank = next(
        (at for at, line in enumerate(reversed(lines[:count])) if line.strip()), 0 if after_imports else 2
    )
    return Change(count, count, [*[""] * (2 - blank), *added])


def _imports(lines: list[str], module: ast.Module, imports: list[str]) -> Change:
    imports = [each for each in dict.fromkeys(imports) if each not in lines]
    opening = module.body[: ast.get_docstring(module) is not None]
    for node in module.body[len(opening) :]:
        if not isinstance(node, Import):
            break
        opening.append(node)
    if not imports or (opening and isinstance(opening[-1], Import)):
        return Change(at := opening[-1].end_lineno or 0 if opening else 0, at, imports)
    if opening:
        return Change(at := opening[-1].end_lineno or 0, at, ["", *imports])
    # Below a shebang, a coding line or a licence.
    at = next((number for number, line in enumerate(lines) if not line.startswith("#")), len(lines))
    if module.body and first_line(module.body[0]) == at + 1:
        at = _start_with_comments(lines, module.body[0])
    return Change(at, at, [*imports, *["", ""] * bool(at < len(lines) and lines[at].strip())])


def _start_with_comments(lines: list[str], node: ast.stmt | None) -> int:
    at = first_line(node) - 1 if node else 0
    while (
        at
        and lines[at - 1].lstrip().startswith("#")
        and not (at <= 2 and ("coding" in lines[at - 1] or lines[at - 1][:2] == "#!"))
    ):
        at -= 1
    return at
