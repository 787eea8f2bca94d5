"""The changes that turn one definition of a file into the reply's version of it."""

import ast
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.definitions import below_docstring, bound_by, is_filler, role_of
from specloom.python.indents import leading, reindented, text_after, text_before
from specloom.python.line_changes import LineChange
from specloom.python.scopes import CODING_LINE, Module
from specloom.python.splicing.copies import form, repeats
from specloom.python.splicing.decorators import kept_unshown, merged, unwanted
from specloom.python.syntax import Definition, Function, first_line, is_stub, last_line, mentioned


@dataclass
class Rewriter:
    file: Module
    reply: Module
    task: Task
    changes: list[LineChange] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    # The numbers of the reply's lines that are in the changes.
    delivered: set[int] = field(default_factory=set)

    def replace(self, old: Definition, new: Definition) -> None:
        self._decorate(old, new, is_whole=not is_stub(old))
        if isinstance(old, Function) and isinstance(new, Function) and is_stub(old):
            self._fill_function(old, new)
        elif (
            isinstance(old, ast.ClassDef)
            and isinstance(new, ast.ClassDef)
            and (is_stub(old) or _elides(new, old))
        ):
            self._fill_class(old, new)
        else:
            lines = self._take(new, new.lineno, last_line(new), self._margin(old))
            self.changes.append(LineChange(old.lineno - 1, last_line(old), lines))

    def lines_of(self, nodes: Sequence[ast.stmt], margin: str) -> list[str]:
        """Statements of the reply, spaced as PEP 8 has it."""
        lines: list[str] = []
        for previous, node in zip([None, *nodes], nodes, strict=False):
            if previous and (isinstance(previous, Definition) or isinstance(node, Definition)):
                lines += [""] * (1 if margin else 2)
            start = self.reply.start_with_comments(node) + 1
            comments = self._take(node, start, first_line(node) - 1, margin)
            lines += [line for line in comments if not CODING_LINE.match(line)]
            lines += self._take(node, first_line(node), last_line(node), margin)
        return lines

    def insert_before(self, sibling: ast.stmt, nodes: Sequence[ast.stmt]) -> None:
        if nodes:
            at, margin = self.file.start_with_comments(sibling), self._margin(sibling)
            above = _gap(self.file.lines[:at][::-1], margin, nodes[0]) if margin == "" else []
            below = _gap(self.file.lines[at:], margin, nodes[-1], sibling)
            self.changes.append(LineChange(at, at, [*above, *self.lines_of(nodes, margin), *below]))

    def insert_after(self, sibling: ast.stmt, nodes: Sequence[ast.stmt]) -> None:
        if nodes:
            at, margin = self._end_with_comments(sibling), self._margin(sibling)
            above = _gap(self.file.lines[at - 1 : at], margin, sibling, nodes[0])
            is_closed = isinstance(nodes[-1], Definition) and not margin
            below = _gap(self.file.lines[at:], margin, nodes[-1]) if is_closed else []
            self.changes.append(LineChange(at, at, [*above, *self.lines_of(nodes, margin), *below]))

    def append(self, nodes: Sequence[ast.stmt]) -> None:
        lines = self.file.lines
        at = len(lines) - (not lines[-1])
        above = _gap(lines[:at][::-1], "", *self.file.tree.body[-1:], nodes[0])
        self.changes.append(LineChange(at, at, [*above, *self.lines_of(nodes, "")]))

    def add_members(self, home: Definition, nodes: Sequence[ast.stmt]) -> None:
        """Attributes go above the class's first method unless they need what follows, and the rest last."""
        from_first = list(itertools.dropwhile(lambda each: not isinstance(each, Function), home.body))
        methods = [each for each in nodes if isinstance(each, Function)]
        later = {name for each in [*from_first, *methods] for name in bound_by(each)}
        attributes, aliases = list[ast.stmt](), list[ast.stmt]()
        for node in (each for each in nodes if each not in methods):
            is_late = bool(mentioned(node) & later - bound_by(node))
            (aliases if is_late else attributes).append(node)
            later |= bound_by(node) if is_late else set()
        every = [*attributes, *methods, *aliases]
        if from_first:
            self.insert_before(from_first[0], attributes)
            self.insert_after(home.body[-1], [*methods, *aliases])
        elif every and (text_before(self.file.lines, home.body[0]).strip() or all(map(is_filler, home.body))):
            gap = [""] * (len(below_docstring(home)) < len(home.body))
            self._replace_placeholder(home, [*gap, *self.lines_of(every, self._inner_margin(home))])
        else:
            self.insert_after(home.body[-1], every)

    def merge_headings(self, old: Definition, new: Definition) -> None:
        """For the class around a method."""
        self._decorate(old, new, is_whole=False)
        self._compare_bases(old, new)

    def _compare_bases(self, old: Definition, new: Definition) -> None:
        for base in sorted(_bases(new) - _bases(old)):
            text = f"The reply's base class `{base}` was left out, as the class's own heading stays."
            self.omissions.append(Omission(text, needed=True))

    def _decorate(self, old: Definition, new: Definition, is_whole: bool) -> None:
        """With `is_whole`, the reply is the whole definition, so what it lacks may be meant to go."""
        decorators = merged(old.decorator_list, new.decorator_list, keeps_kind=is_stub(old))
        if is_whole:
            decorators = [each for each in decorators if not unwanted(each, new, self.task)]
            self.omissions += kept_unshown(decorators, new, self.task)
        kept = {*map(form, decorators)}
        self.omissions += [
            Omission(f"The reply's `@{ast.unparse(each)}` was left out, as `{old.name}` has one like it.")
            for each in new.decorator_list
            if form(each) not in kept
        ]
        old_spans, new_spans = _decorator_spans(old), _decorator_spans(new)
        lines: list[str] = []
        for each in decorators if decorators != old.decorator_list else ():
            if each in old_spans:
                lines += self.file.lines[old_spans[each][0] - 1 : old_spans[each][1]]
            else:
                lines += self._take(new, *new_spans[each], self._margin(old))
        if decorators != old.decorator_list:
            self.changes.append(LineChange(first_line(old) - 1, old.lineno - 1, lines))

    def _fill_class(self, old: ast.ClassDef, new: ast.ClassDef) -> None:
        """Member by member. What the reply doesn't write stays."""
        if _bases(new) and not _bases(old) and all(map(is_filler, old.body)):
            self._replace_heading(old, new)
            return
        self._compare_bases(old, new)
        present, others = _members(old), []
        for key, member in _members(new).items():
            if not (own := present.get(key)):
                others.append(member)
            elif isinstance(own, Definition) and isinstance(member, Definition):
                if not repeats(member, [own]):
                    self.replace(own, member)
            elif not repeats(member, [own]):
                lines = self._take(member, first_line(member), last_line(member), self._margin(own))
                self.changes.append(LineChange(first_line(own) - 1, last_line(own), lines))
        self.add_members(old, others)

    def _replace_heading(self, old: ast.ClassDef, new: ast.ClassDef) -> None:
        """A class with nothing in it takes the reply's bases, and keeps its docstring."""
        heading = self._take(new, new.lineno, self.reply.start_with_comments(new.body[0]), self._margin(old))
        docstring = old.body[: len(old.body) - len(below_docstring(old))]
        margin = self._inner_margin(old)
        said = [margin + (ast.get_source_segment(self.file.text, each) or "") for each in docstring]
        body = self.lines_of((below_docstring(new) or new.body) if said else new.body, margin)
        lines = [*heading, *"\n\n".join([*said, "\n".join(body)]).split("\n")]
        self.changes.append(LineChange(old.lineno - 1, last_line(old), lines))

    def _fill_function(self, old: Function, new: Function) -> None:
        """A stub's signature, docstring and comments stay."""
        body = below_docstring(new) or new.body
        start, margin = self.reply.start_with_comments(body[0]), self._inner_margin(old)
        # Comments and blank lines between the header or docstring and the first statement.
        while not self.reply.lines[start - 1].strip() or (
            self.reply.lines[start - 1].lstrip().startswith("#") and start > _top_of_body(new)
        ):
            start -= 1
        lines = self._take(
            new, start + 1, last_line(new), margin, leading(self.reply.lines[body[0].lineno - 1])
        )
        above = self.file.lines[old.lineno : (below_docstring(old) or old.body)[0].lineno - 1]
        said = {line.strip() for line in above if line.strip()[:1] in ("", "#")}
        if not (len(below_docstring(old)) < len(old.body) and len(body) < len(new.body)):
            said.add("")
        elif above and above[-1].strip():
            said.discard("")
        self._replace_placeholder(old, list(itertools.dropwhile(lambda line: line.strip() in said, lines)))
        self._compare_signatures(old, new)

    def _compare_signatures(self, old: Function, new: Function) -> None:
        own, other = (_defaults(each.args) for each in (old, new))
        differing = {name for name in other if name not in own or other[name] not in (None, own[name])}
        if differing or type(old) is not type(new):
            header = (
                f"{'async ' * isinstance(new, ast.AsyncFunctionDef)}def {new.name}({ast.unparse(new.args)})"
            )
            needed = bool((differing - {*own}) & mentioned(*new.body))
            text = f"The reply's signature `{header}` was left out, as the stub's own stays."
            self.omissions.append(Omission(text, needed))

    def _replace_placeholder(self, old: Definition, filling: list[str]) -> None:
        lines, end, margin = self.file.lines, last_line(old), self._inner_margin(old)
        rest = below_docstring(old)
        first = (rest or old.body)[0]
        before, remark = text_before(lines, first), text_after(lines, old)
        if not text_before(lines, old.body[0]).strip() and not before.strip():
            kept = [margin + remark.strip()] if rest and "#" in remark else []
            self.changes.append(LineChange(first_line(first) - 1 if rest else end, end, [*kept, *filling]))
            return
        # What shares a line with the header or the placeholder gets one of its own.
        heading = text_before(lines, old.body[0]).rstrip()
        real = [each for each in old.body if each not in rest or not is_stub(each)]
        moved = "\n".join(margin + (ast.get_source_segment(self.file.text, each) or "") for each in real)
        head = [heading + remark.rstrip(";")] if heading else []
        self.changes.append(
            LineChange(old.body[0].lineno - 1, end, [*head, *moved.split("\n") * bool(real), *filling])
        )

    def _take(self, node: ast.stmt, first: int, last: int, margin: str, old: str | None = None) -> list[str]:
        span = range(first, last + 1)
        self.delivered.update(span)
        old = leading(self.reply.lines[node.lineno - 1]) if old is None else old
        return reindented(self.reply.lines, node, span, old, margin, self.file.unit)

    def _margin(self, node: ast.stmt) -> str:
        return leading(self.file.lines[node.lineno - 1])

    def _inner_margin(self, node: Definition) -> str:
        before = text_before(self.file.lines, node.body[0])
        return self._margin(node) + self.file.unit if before.strip() else before

    def _end_with_comments(self, node: ast.stmt) -> int:
        """Comments that are indented further than a statement are still inside it."""
        end, depth = last_line(node), len(self._margin(node))
        for at in range(end, len(self.file.lines)):
            line = self.file.lines[at]
            if line.lstrip().startswith("#") and len(leading(line)) > depth:
                end = at + 1
            elif line.strip():
                break
        return end


def _bases(node: Definition) -> set[str]:
    """With a metaclass. `abc.ABC` and `ABC` are one."""
    parts = [*node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else []
    return {re.sub(r"\w+\.", "", ast.unparse(each)) for each in parts} - {"object"}


def _members(node: ast.ClassDef) -> dict[object, ast.stmt]:
    """Each under a key that is the same in another version of the class."""
    return {
        (*sorted(bound_by(each)), role_of(each))
        if bound_by(each) and role_of(each) != "overload"
        else form(each): each
        for each in node.body
        if not is_filler(each)
    }


def _elides(new: ast.ClassDef, old: ast.ClassDef) -> bool:
    """Whether `...` stands for parts of the old class, beside those that the reply writes."""
    written = {key for key, each in _members(old).items() if not is_stub(each)}
    skips = any(is_stub(each) and key in written for key, each in _members(new).items())
    return not is_stub(new) and (skips or any(map(is_filler, below_docstring(new))))


def _gap(outwards: Sequence[str], margin: str, *neighbours: ast.stmt) -> list[str]:
    """The blank lines that PEP 8 wants between `neighbours`, less those that `outwards` begins with."""
    wanted = 2 if not margin and any(isinstance(each, Definition) for each in neighbours) else 1
    if len(neighbours) > 1 and all(isinstance(each, ast.Assign | ast.AnnAssign) for each in neighbours):
        wanted = 0
    return [""] * (wanted - next((at for at, line in enumerate(outwards) if line.strip()), wanted))


def _top_of_body(node: Definition) -> int:
    return last_line(node.body[0]) if 0 < len(below_docstring(node)) < len(node.body) else node.lineno


def _decorator_spans(node: Definition) -> dict[ast.expr, tuple[int, int]]:
    """The first and last line of each, with the comments below it."""
    starts = [*(each.lineno for each in node.decorator_list), node.lineno]
    return {each: (starts[at], starts[at + 1] - 1) for at, each in enumerate(node.decorator_list)}


def _defaults(arguments: ast.arguments) -> dict[str, object]:
    """Each parameter, with the form of its default or None."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = {
        **dict(zip(reversed(positional), reversed(arguments.defaults), strict=False)),
        **dict(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)),
    }
    every = filter(None, [*positional, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg])
    return {each.arg: form(default) if (default := defaults.get(each)) else None for each in every}
