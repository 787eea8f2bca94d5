"""The imports of a file after a block was merged into it."""

import ast
import copy
from collections.abc import Collection, Sequence

from specloom.python.imports import imports_for
from specloom.python.indents import text_after, text_before
from specloom.python.line_changes import LineChange, changed_lines, lines_of
from specloom.python.scopes import Imported, Module, imported_by, uses_in
from specloom.python.splicing.import_order import import_changes
from specloom.python.syntax import BUILTINS, last_line, module_of, names_in
from specloom.python.tidy import Import


def with_imports(
    old: Module,
    text: str,
    offered: Sequence[Imported],
    exports: bool,
    first_party: Collection[str],
    removable: Collection[str],
) -> str:
    """Those `offered` that the file uses, or all if it `exports` them. One that fell out of use goes."""
    read, missing = _read_in(Module(text)), unbound_names(Module(text)) - unbound_names(old)
    wanted = [
        each
        for each in offered
        if each not in old.imports and (exports or each.name in read or each.module == "__future__")
    ]
    wanted = [each for each in wanted if not _is_defined(each.name, text)]
    guessed = imports_for(missing - {each.name for each in wanted}, text)
    wanted += imported_by(*module_of("\n".join(guessed)).body)
    rebound = {each.name for each in wanted if each.member or each.alias}
    unused = (
        (_read_in(old) | ({*removable} if exports else set()))
        - read
        - {each.name for each in offered if exports}
    )
    text = _changed(text, _removals(Module(text), rebound | unused))
    return _changed(text, import_changes(Module(text), wanted, first_party))


def unbound_names(module: Module) -> set[str]:
    bound, read = names_in(module.text)
    return set() if "*" in module.binders else read - bound - BUILTINS


def _is_defined(name: str, text: str) -> bool:
    return any(not isinstance(each, Import) for each in Module(text).binders.get(name, ()))


def _read_in(module: Module) -> set[str]:
    """With what `__all__` lists."""
    listed = (each for node in module.binders.get("__all__", ()) for each in ast.walk(node))
    return {use.name for use in uses_in(module.tree)} | {
        str(each.value) for each in listed if isinstance(each, ast.Constant)
    }


def _changed(text: str, changes: Sequence[LineChange]) -> str:
    return "".join(f"{line}\n" for line in changed_lines(lines_of(text), changes))


def _removals(file: Module, names: Collection[str]) -> list[LineChange]:
    changes = []
    for node in (each for each in file.tree.body if isinstance(each, Import)):
        gone = [
            alias for alias, each in zip(node.names, imported_by(node), strict=True) if each.name in names
        ]
        remark = text_after(file.lines, node)
        if not gone or node.col_offset or remark.lstrip().startswith(";"):
            continue
        if len(gone) < len(node.names) and all(_has_own_line(file, each) for each in gone):
            changes += [LineChange(each.lineno - 1, each.lineno, []) for each in gone]
            continue
        rest = copy.copy(node)
        rest.names = [each for each in node.names if each not in gone]
        changes.append(
            LineChange(node.lineno - 1, last_line(node), [ast.unparse(rest) + remark] if rest.names else [])
        )
    return changes


def _has_own_line(file: Module, alias: ast.alias) -> bool:
    return text_before(file.lines, alias).isspace() and text_after(file.lines, alias).strip() in ("", ",")
