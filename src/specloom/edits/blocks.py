"""A block of Python from a reply to `fix` or `edit`, put into its file: all of it but its demos."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from specloom.core.finding import Omission
from specloom.edits.editor import comments_in
from specloom.edits.edits import UnusableReplyError
from specloom.edits.importing import add_imports, remove_imports
from specloom.edits.meanings import importers_of, listed_names, named_module, unbound_names, untouched_uses
from specloom.edits.merging import Merge, Merged, MergeOptions, Scope, label_of, merge_block
from specloom.edits.pairing import Value, key_of, namesakes_of
from specloom.edits.paths import ReplyContext
from specloom.edits.trials import Trials, find_trials
from specloom.python.codebase import Codebase
from specloom.python.copies import form
from specloom.python.definitions import below_docstring, bound_by, is_filler, is_method, namesakes
from specloom.python.gaps import ELISION, has_gap
from specloom.python.import_clashes import LAZY_ANNOTATIONS, has_import, hides
from specloom.python.imports import imports_for
from specloom.python.line_changes import LineChange, changed_lines, lines_of, text_of_lines
from specloom.python.members import Member
from specloom.python.scopes import CODING_LINE, Imported, Module, imported_by, one_statement_a_line, uses_in
from specloom.python.syntax import (
    TOO_DEEP,
    Definition,
    Function,
    is_too_deep,
    last_line,
    mentioned,
    module_of,
    parse,
    parse_or_error,
)
from specloom.python.tidy import Import


def apply_block(code: str, codebase: Codebase, path: str, asked: ReplyContext) -> Merged:
    """Merge a block into a file of the project. The result's text has its imports."""
    error = parse_or_error(code)
    if isinstance(error, SyntaxError) or is_too_deep(code):
        cause = f"{error.msg} (line {error.lineno})" if isinstance(error, SyntaxError) else TOO_DEEP
        raise UnusableReplyError(f"The block for {path} doesn't parse: {cause}. Give whole definitions.")
    old = codebase.text(path)
    if not parse(old):
        return _replace_broken_file(old, code, path)
    return _BlockForFile(one_statement_a_line(Module(code)), codebase, path, asked).apply()


def _replace_broken_file(old: str, code: str, path: str) -> Merged:
    """Take a block as the whole of a file that doesn't parse, if it has all that the file seems to hold."""
    bindings = re.findall(r"(?m)^\s*(?:async )?(?:def|class) (\w+)|^(\w+) *[:=]", old)
    names = {definition or value for definition, value in bindings}
    if not names <= set(re.findall(r"\w+", code)) or 2 * len(code) < len(old) or ELISION.search(code):
        raise UnusableReplyError(f"{path} doesn't parse, so change it with SEARCH/REPLACE blocks.")
    for decorator in re.findall(r"(?m)^\s*(@[\w.]+)", old):
        if decorator not in code:
            raise UnusableReplyError(f"The block for {path} lacks `{decorator}`. Use SEARCH/REPLACE blocks.")
    return Merged(code)


@dataclass(frozen=True)
class _BlockForFile:
    block: Module
    codebase: Codebase
    path: str
    asked: ReplyContext

    def apply(self) -> Merged:
        file = named_module(self.codebase, self.path)
        trials = self._trials_in(self.block, file)
        merged = self._merge(file, trials) if file.text.strip() else Merged(self._without(trials))
        missing = unbound_names(Module(merged.text)) - unbound_names(file)
        guessed = imported_by(*module_of("\n".join(imports_for(missing, merged.text))).body)
        text = add_imports(merged.text, guessed, self._first_party)
        return replace(merged, text=text, omissions=[*merged.omissions, *trials.omissions])

    @property
    def _members(self) -> list[Member]:
        return [member for member in self.asked.members if member.path == self.path]

    @property
    def _first_party(self) -> set[str]:
        return {name for path in self.codebase.sources for name in path.removesuffix(".py").split("/")[:2]}

    def _trials_in(self, block: Module, file: Module) -> Trials:
        wanted = {
            *re.findall(r"\w+", self.asked.request),
            *(member.own_name for member in self.asked.members),
        }
        return find_trials(block, file, wanted, self.codebase.is_test(self.path))

    def _without(self, trials: Trials) -> str:
        """Give the block as a new file: as it stands, less its demos and the imports that only they use."""
        if not trials.statements:
            return self.block.text
        cuts = []
        for node in trials.statements:
            start = self.block.start_with_comments(node)
            while start and not self.block.lines[start - 1].strip():
                start -= 1
            cuts.append(LineChange(start, last_line(node), []))
        text = text_of_lines(changed_lines(lines_of(self.block.text), cuts))
        return remove_imports(text, mentioned(*trials.statements) - mentioned(module_of(text)))

    def _merge(self, file: Module, trials: Trials) -> Merged:
        options = MergeOptions(self.asked.request, [member.node for member in self._members])
        merged = merge_block(file, self.block.text, options, self._put_statements)
        superseded = self._superseded_imports(file, Module(merged.text))
        if superseded:
            file = Module(remove_imports(file.text, superseded), file.name)
            merged = merge_block(file, self.block.text, options, self._put_statements)
        omissions = [*merged.omissions, *_left_out_of_whole(file, self.block, Module(merged.text), options)]
        text = add_imports(merged.text, merged.imports, self._first_party)
        others = self._other_imports(file, Module(text, file.name), trials, omissions)
        text = add_imports(text, others, self._first_party)
        text = remove_imports(text, self._disused_imports(file, Module(text)))
        omissions += self._lost_comments(text, trials)
        return Merged(text, (), omissions, merged.changed)

    def _put_statements(self, merge: Merge) -> None:
        file, block = merge.file, merge.block
        trials = self._trials_in(block, file)
        nodes = [node for node in block.tree.body if not (isinstance(node, Import) or is_filler(node))]
        nodes = [node for node in nodes if node not in trials.statements]
        if ast.get_docstring(file.tree) is None or not nodes:
            merge.merge_docstring(file.tree, block.tree)
        elif ast.get_docstring(block.tree) not in (None, ast.get_docstring(file.tree)):
            merge.leave_out("docstring", "it may describe the block rather than the file")
        homes: dict[Scope, list[ast.stmt]] = {}
        for node in nodes:
            homes.setdefault(self._home_of(node, file.tree, list(homes)), []).append(node)
        for scope in sorted(homes, key=lambda scope: scope is file.tree):
            merge.put(scope, homes[scope])

    def _home_of(self, node: ast.stmt, tree: ast.Module, earlier: Sequence[Scope]) -> Scope:
        """Find the scope of a statement. A method may come without its class."""
        if not isinstance(node, Function) or (namesakes_of(tree.body, node) and not is_method(node)):
            return tree
        focus = [member.name.split(".") for member in self._members]
        classes = [home for home in ast.walk(tree) if isinstance(home, ast.ClassDef)]
        holding = [home for home in classes if any(node.name in bound_by(member) for member in home.body)]
        asked_for = [home for home in holding if any(name[-2:] == [home.name, node.name] for name in focus)]
        if namesakes_of(tree.body, node) and not holding:
            return tree
        if not (asked_for or is_method(node)):
            if self._has_inner_twin(node, tree):
                raise UnusableReplyError(
                    f"`{node.name}` is inside another definition. Give that one around it."
                )
            return tree
        beside = [home for home in holding or classes if home in earlier]
        focused = [home for home in holding or classes if any(home.name in name for name in focus)]
        for fitting in (asked_for, holding, beside, focused, classes):
            if len(fitting) == 1:
                return fitting[0]
        raise UnusableReplyError(
            f"It isn't clear which class `{node.name}` belongs to. Put it inside its class."
        )

    def _has_inner_twin(self, node: Function, tree: ast.Module) -> bool:
        """Tell whether a function that the block doesn't use looks like a static method or an inner one."""
        if namesakes(tree.body, node.name) or any(use.name == node.name for use in uses_in(self.block.tree)):
            return False
        twins = [old for old in ast.walk(tree) if isinstance(old, Function) and old.name == node.name]
        return any(form(old.args) == form(node.args) for old in twins)

    def _is_exported(self, file: Module, name: str) -> bool:
        is_listed = self.path.endswith("__init__.py") or name in listed_names(file)
        return is_listed or any(importers_of(self.codebase, self.path, name))

    def _superseded_imports(self, file: Module, merged: Module) -> set[str]:
        """Find the imports that the block makes anew, and that only the code which it replaces used."""
        clashing = {one.name for one in imported_by(*self.block.tree.body) if hides(file, one)}
        clashing &= {imported.name for imported in imported_by(*file.tree.body)}
        if not clashing:
            return set()
        still_used = {use.name for use in untouched_uses(file, merged)}
        return {name for name in clashing - still_used if not self._is_exported(file, name)}

    def _other_imports(
        self, old: Module, new: Module, trials: Trials, omissions: list[Omission]
    ) -> list[Imported]:
        """Choose among the imports that the changed code doesn't bring. Add omissions for the rest."""
        body = self.block.tree.body
        is_all = all(isinstance(node, Import) or is_filler(node) for node in body)
        in_copies = {use.name for use in untouched_uses(old, self.block)}
        in_demos = mentioned(*trials.statements)
        in_code = mentioned(*(node for node in body if node not in trials.statements))
        wanted = []
        for imported in imported_by(*body):
            name = imported.name
            is_itself = self.codebase.file_of(imported.module, self.path) == self.path and name in new.binders
            if is_itself or imported in new.imports or has_import(new, imported):
                continue
            if hides(new, imported):
                if name in in_copies or name not in in_code | in_demos | {"*"} or is_all:
                    text = f"`{imported}` was left out, as it would hide the file's `{name}`."
                    omissions.append(Omission(text, needed=True))
            elif imported.member == "*" and not is_all:
                # The merger has spelled it out, as the names that the code uses.
                continue
            elif is_all or name in unbound_names(new) or self._is_for_others(new, imported, in_demos):
                wanted.append(imported)
            elif name not in in_demos or imported == LAZY_ANNOTATIONS:
                omissions.append(Omission(f"The reply's `{imported}` was left out, as nothing needs it."))
        return wanted

    def _is_for_others(self, file: Module, imported: Imported, in_demos: set[str]) -> bool:
        is_own = bool(self.codebase.file_of(imported.module, self.path))
        return self._is_exported(file, imported.name) or (is_own and imported.name not in in_demos)

    def _disused_imports(self, old: Module, new: Module) -> set[str]:
        """Find the imports whose last use the block took away, and which nothing else can need."""
        names = {use.name for use in uses_in(old.tree)} - {use.name for use in uses_in(new.tree)}
        imports = [node for node in new.tree.body if isinstance(node, Import)]
        rest = "\n".join(
            changed_lines(new.lines, [LineChange(node.lineno - 1, last_line(node), []) for node in imports])
        )
        disused = set()
        for node in imports:
            has_remark = bool(comments_in(new.lines[node.lineno - 1 : last_line(node)]))
            for name in bound_by(node) & names:
                # A doctest or a string may use it.
                if not (has_remark or re.search(rf"\b{name}\b", rest) or self._is_exported(new, name)):
                    disused.add(name)
        return disused

    def _lost_comments(self, text: str, trials: Trials) -> Iterator[Omission]:
        cuts = [
            LineChange(self.block.start_with_comments(node), last_line(node), [])
            for node in trials.statements
        ]
        lines = [line for line in changed_lines(self.block.lines, cuts) if line.lstrip().startswith("#")]
        present = comments_in(lines_of(text))
        lost = [line.strip() for line in lines if not (ELISION.match(line) or CODING_LINE.match(line))]
        lost = [comment for comment in lost if comment not in present]
        if lost:
            more = f", and so were {len(lost) - 1} more" if lost[1:] else ""
            yield Omission(f"The reply's comment `{lost[0][:60]}` was left out{more}.")


def _left_out_of_whole(
    file: Module, block: Module, merged: Module, options: MergeOptions
) -> Iterator[Omission]:
    """Tell of what stays although a block that looks like a whole file or class lacks it.

    It may be meant to go if the request names it and nothing uses it any more.
    """
    scopes: list[tuple[Sequence[ast.stmt], ast.Module | ast.ClassDef]] = [(file.tree.body, block.tree)]
    for new in block.tree.body:
        for old in namesakes_of(file.tree.body, new):
            if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
                scopes.append((old.body, new))
    for olds, scope in scopes:
        if has_gap(block, scope):
            continue
        news = scope.body
        old_keys, new_keys = set(map(key_of, olds)), set(map(key_of, news))
        lacking = [old for old in olds if isinstance(old, Definition | Value) and key_of(old) not in new_keys]
        repeatable = {ast.dump(old) for old in olds if not isinstance(old, Import)}
        has_copy = any(ast.dump(new) in repeatable for new in news)
        new_bodies = [
            _body_of(new) for new in news if isinstance(new, Definition) and key_of(new) not in old_keys
        ]
        for old in lacking:
            is_renamed = isinstance(old, Definition) and _body_of(old) in new_bodies
            names = bound_by(old)
            if (has_copy or is_renamed) and options.names_any(names) and not names & mentioned(merged.tree):
                yield Omission(f"`{label_of(old)}` stays, although the reply doesn't have it.", needed=True)
            elif (
                has_copy
                and isinstance(old, Definition)
                and olds is file.tree.body
                and len(lacking) < len(news)
            ):
                yield Omission(f"`{old.name}` stays, although the reply doesn't have it.")


def _body_of(node: Definition) -> list[object]:
    return list(map(form, below_docstring(node)))
