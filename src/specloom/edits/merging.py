"""A block of code merged into a Python file, statement by statement. What it doesn't mention stays."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from specloom.edits.edits import UnusableReplyError
from specloom.python.definitions import (
    below_docstring,
    bound_by,
    is_filler,
    is_for_type_checkers,
    is_method,
    role_of,
    run_on_import,
)
from specloom.python.indents import leading, reindented
from specloom.python.line_changes import LineChange, changed_lines, changes_between, lines_of
from specloom.python.scopes import Module
from specloom.python.splicing.copies import form, repeats
from specloom.python.syntax import Definition, Function, first_line, is_stub, last_line, mentioned, parse
from specloom.python.tidy import Import, is_main_guard

ELISION = re.compile(
    r"(?im)^\s*#\W*(?:\.\.\.|…)|^\s*#.*\b(?:rest of (?:the )?(?:code|function|method|file|class|body)"
    r"|existing (?:code|logic|implementation)|(?:code|rest|remains?) unchanged|same as before)"
)
MOST_HUNKS_TIDIED = 30
Named = Definition | ast.Assign | ast.AnnAssign
Scope = ast.Module | ast.ClassDef | ast.If


@dataclass
class Merge:
    file: Module
    block: Module
    # The definitions that the model was asked about, which decide between namesakes.
    focus: Collection[str] = ()
    # Names that the request asks to remove. A whole file that lacks one has removed it.
    removable: Collection[str] = ()
    _changes: list[LineChange] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        old, new = ({_key(each) for each in module.tree.body} for module in (self.file, self.block))
        if ELISION.search(self.block.text) or any(map(_is_gap, self.block.tree.body)):
            return False
        body = [each for each in below_docstring(self.file.tree) if not isinstance(each, Import)]
        defined = [each for each in body if isinstance(each, Definition)]
        others = [each for each in body if each not in defined]
        if not defined:
            return 2 * len(new) >= len(old) and not all(
                isinstance(each, Definition) for each in self.block.tree.body
            )
        has_all = all(_key(each) in new or each.name in self.removable for each in defined)
        return has_all and 2 * sum(_key(each) in new for each in others) >= len(others)

    def text(self, statements: Sequence[ast.stmt]) -> str:
        """With these statements of the block, none of them an import."""
        homes: dict[Scope, list[ast.stmt]] = defaultdict(list)
        for node in statements:
            homes[self._home_of(node, homes)].append(node)
        for scope, nodes in homes.items():
            self._scope(scope, nodes, self.is_whole and scope is self.file.tree)
        old = lines_of(self.file.text)
        text = _without_restyling(old, changed_lines(old, self._changes))
        # A definition that was removed may have been the first.
        return text if self.file.text.startswith("\n") else text.lstrip("\n")

    def _home_of(self, node: ast.stmt, earlier: Collection[Scope]) -> Scope:
        """A method may come without its class."""
        tree = self.file.tree
        if not isinstance(node, Function) or _namesakes(tree, node):
            return tree
        classes = [each for each in ast.walk(tree) if isinstance(each, ast.ClassDef)]
        holding = [each for each in classes if _namesakes(each, node)]
        exact = [
            each
            for each in holding
            if any(f".{name}".endswith(f".{each.name}.{node.name}") for name in self.focus)
        ]
        if not (exact or is_method(node)):
            return tree
        focused = [
            each for each in holding or classes if any(each.name in name.split(".") for name in self.focus)
        ]
        for fitting in (
            exact[:1],
            holding,
            [each for each in holding or classes if each in earlier],
            focused,
            classes,
        ):
            if len(fitting) == 1:
                return fitting[0]
        raise UnusableReplyError(
            f"It isn't clear which class `{node.name}` belongs to. Put it inside its class."
        )

    def _scope(self, scope: Scope, nodes: Sequence[ast.stmt], is_whole: bool) -> None:
        pairs = list(self._paired(scope, nodes))
        previous = None
        for at, (new, old) in enumerate(pairs):
            if old:
                self._statement(old, new)
            else:
                following = next((each for _, each in pairs[at:] if each), None)
                self._insert(scope, new, previous, following)
            previous = old or previous
        matched, is_unchanged = {old for _, old in pairs}, not self._changes
        has_new_statement = any(_is_nameless(new) and not old for new, old in pairs)
        for old in scope.body if isinstance(scope, ast.If) else below_docstring(scope):
            is_named = isinstance(old, Named)
            is_removed = bool(is_named and bound_by(old).intersection(self.removable)) and (
                is_whole or (scope is not self.file.tree and self.is_whole)
            )
            is_dropped = is_whole and self._is_dropped(old, has_new_statement, is_unchanged)
            is_placeholder = isinstance(scope, ast.ClassDef) and bool(nodes) and is_stub(scope)
            if old not in matched and (is_removed or is_dropped or (is_placeholder and is_filler(old))):
                self._delete(old)

    def _is_dropped(self, old: ast.stmt, has_new_statement: bool, is_unchanged: bool) -> bool:
        """Models leave out what runs on import, so a whole file that lacks it must show that it meant to."""
        if not _is_nameless(old):
            return False
        if is_unchanged and self.removable:
            return True
        is_script = not any(isinstance(each, Definition) for each in self.file.tree.body)
        return (has_new_statement or is_script) and not is_main_guard(old)

    def _paired(self, scope: Scope, nodes: Sequence[ast.stmt]) -> Iterator[tuple[ast.stmt, ast.stmt | None]]:
        taken: set[ast.stmt] = set()
        for node in nodes:
            free = [each for each in _namesakes(scope, node) if each not in taken]
            rivals = sum(_key(each) == _key(node) for each in nodes)
            # Of an old name that is bound several times, one new binding means the one in force.
            old = next((each for each in free if form(each) == form(node)), None)
            old = old or next(iter(free if rivals > 1 else reversed(free)), None)
            taken |= {old} if old else set()
            yield node, old

    def _statement(self, old: ast.stmt, new: ast.stmt) -> None:
        if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
            self._class(old, new)
        elif isinstance(new, ast.If) and isinstance(old, ast.If) and is_for_type_checkers(old):
            self._scope(old, new.body, is_whole=False)
        elif isinstance(old, Function) and isinstance(new, Function):
            self._function(old, new)
        elif ast.dump(old) != ast.dump(new) and not (_holds_gap(new) and repeats(new, [old])):
            self._replace(old, new, first_line(old), self._lines(new, old))

    def _class(self, old: ast.ClassDef, new: ast.ClassDef) -> None:
        marks = [[*map(form, (*each.decorator_list, *each.bases, *each.keywords))] for each in (old, new)]
        if old.lineno == old.body[0].lineno:
            self._replace(old, new, first_line(old), self._lines(new, old))
            return
        # A bare header only says where the methods go.
        if marks[1] and marks[0] != marks[1]:
            start = first_line(old) if new.decorator_list else old.lineno
            header = self._lines(new, old)[: _header_end(self.block, new) - first_line(new) + 1]
            self._changes.append(LineChange(start - 1, _header_end(self.file, old), header))
        self._scope(old, [each for each in new.body if not is_filler(each)], is_whole=False)

    def _function(self, old: Function, new: Function) -> None:
        has_gap = any(map(_is_gap, ast.walk(new))) and not any(map(_is_gap, ast.walk(old)))
        if (
            ast.dump(old) == ast.dump(new)
            or (is_stub(new) and not is_stub(old))
            or (has_gap and repeats(new, [old]))
        ):
            return
        lines = self._lines(new, old)
        own = self.file.lines[first_line(old) - 1 : last_line(old)]
        below = self.block.lines[last_line(new) : last_line(new) + 1]
        remarks = [*lines, *(line for line in below if len(leading(line)) > new.col_offset)]
        if has_gap or any(ELISION.match(line) and line not in own for line in remarks):
            raise UnusableReplyError(
                f"`{new.name}` has a part left out. Give all of it, or a SEARCH/REPLACE block."
            )
        is_same = [*map(form, (old.args, *below_docstring(old)))] == [
            *map(form, (new.args, *below_docstring(new)))
        ]
        if ast.get_docstring(old) and not ast.get_docstring(new) and old.body[0].lineno > old.lineno:
            at = _header_end(self.block, new) - first_line(new) + 1
            lines[at:at] = self.file.lines[old.body[0].lineno - 1 : last_line(old.body[0])]
        # Models leave decorators out, unless that is all that they change.
        self._replace(old, new, first_line(old) if new.decorator_list or is_same else old.lineno, lines)

    def _replace(self, old: ast.stmt, new: ast.stmt, start: int, lines: Sequence[str]) -> None:
        if _holds_gap(new) and not _holds_gap(old) and not isinstance(new, Definition):
            raise UnusableReplyError(f"`{lines[0].strip()}` has a part left out. Give all of it.")
        self._changes.append(LineChange(start - 1, last_line(old), lines))

    def _delete(self, old: ast.stmt) -> None:
        start, lines = self.file.start_with_comments(old), self.file.lines
        while isinstance(old, Definition) and start and not lines[start - 1].strip():
            start -= 1
        self._changes.append(LineChange(start, last_line(old), []))

    def _insert(
        self, scope: Scope, new: ast.stmt, previous: ast.stmt | None, following: ast.stmt | None
    ) -> None:
        body = [each for each in scope.body if not is_main_guard(each)]
        neighbour = next((each for each in (previous, following) if each and each in scope.body), None)
        if not neighbour or is_main_guard(new):
            neighbour, previous = (previous := _usual_place(new, body)), previous
        gap = [""] * (2 if scope is self.file.tree else 1)
        lines = self._lines(new, scope.body[0] if scope.body else None, with_comments=True)
        is_apart = any(isinstance(each, Definition) or is_main_guard(each) for each in (new, neighbour))
        if not neighbour:
            at = self.file.start_with_comments(scope.body[0]) if scope.body else len(lines_of(self.file.text))
            self._changes.append(LineChange(at, at, [*lines, *gap * bool(scope.body)]))
        elif neighbour is previous:
            # In place of a class's `pass`.
            is_first = isinstance(neighbour, ast.Pass) and all(
                each.start != last_line(neighbour) for each in self._changes
            )
            before = (
                gap if is_apart else [""] * (isinstance(neighbour, Import) and not isinstance(new, Import))
            )
            at = last_line(neighbour)
            self._changes.append(LineChange(at, at, [*([] if is_first else before), *lines]))
        else:
            at = self.file.start_with_comments(neighbour)
            self._changes.append(LineChange(at, at, [*lines, *gap * is_apart]))

    def _lines(self, new: ast.stmt, beside: ast.stmt | None, with_comments: bool = False) -> list[str]:
        lines = self.block.lines
        start = self.block.start_with_comments(new) + 1 if with_comments else first_line(new)
        while start < first_line(new) and ELISION.match(lines[start - 1]):
            start += 1
        margin = leading(self.file.lines[beside.lineno - 1]) if beside else ""
        span = range(start, last_line(new) + 1)
        return reindented(lines, new, span, leading(lines[new.lineno - 1]), margin, self.file.unit)


def _key(node: ast.stmt) -> Hashable:
    """The same for a statement and its new version."""
    if isinstance(node, Definition):
        return node.name, role_of(node)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target), ""
    if isinstance(node, ast.If):
        return form(node.test)
    return (type(node), *sorted(bound_by(node))) if isinstance(node, ast.Try) else form(node)


def _namesakes(scope: Scope, node: ast.stmt) -> list[ast.stmt]:
    nested = run_on_import(scope.body) if isinstance(node, Definition) else scope.body
    key = _key(node)
    return [each for each in nested if _key(each) == key]


def _usual_place(new: ast.stmt, body: Sequence[ast.stmt]) -> ast.stmt | None:
    """The statement to follow. A value goes above the definitions, and a definition above its first use."""
    names, needed = bound_by(new), mentioned(new)
    is_value = isinstance(new, ast.Assign | ast.AnnAssign)
    ready = max((at + 1 for at, each in enumerate(body) if bound_by(each) & needed), default=0)
    stops = (
        at
        for at, each in enumerate(body)
        if (is_value if isinstance(each, Definition) else names & mentioned(each))
    )
    at = max(ready, next(stops, len(body)))
    return body[at - 1] if at else None


def _header_end(module: Module, node: Definition) -> int:
    end = module.start_with_comments(node.body[0])
    while end > node.lineno and not module.lines[end - 1].strip():
        end -= 1
    return max(end, node.lineno)


def _is_gap(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and getattr(node.value, "value", None) is ...


def _holds_gap(node: ast.stmt) -> bool:
    """`...` in a subscript is a type or a slice."""
    value = getattr(node, "value", None)
    parts = [value, *getattr(value, "elts", ()), *getattr(value, "args", ())]
    return any(getattr(each, "value", None) is ... for each in parts) or any(map(_is_gap, ast.walk(node)))


def _is_nameless(node: ast.stmt) -> bool:
    return not (isinstance(node, Named | Import) or _holds_imports(node))


def _holds_imports(node: ast.stmt) -> bool:
    return not is_main_guard(node) and any(isinstance(each, Import) for each in ast.walk(node))


def _without_restyling(old: Sequence[str], new: Sequence[str]) -> str:
    """Old lines come back wherever the model only respelled them, or dropped a comment."""

    def text_of(changes: Sequence[LineChange]) -> str:
        return "".join(f"{line}\n" for line in changed_lines(old, changes))

    def meaning(changes: Sequence[LineChange]) -> str:
        return ast.dump(tree) if (tree := parse(text_of(changes))) else ""

    changes = [part for each in changes_between(old, new) for part in _line_by_line(each)]
    wanted = meaning(changes)
    for change in changes[:MOST_HUNKS_TIDIED] if wanted else ():
        others = [each for each in changes if each is not change]
        if change.end > change.start and meaning(others) == wanted:
            changes = others
    return text_of(changes)


def _line_by_line(change: LineChange) -> list[LineChange]:
    if len(change.lines) != change.end - change.start:
        return [change]
    return [LineChange(at, at + 1, [line]) for at, line in enumerate(change.lines, change.start)]
