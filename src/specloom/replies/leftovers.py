"""What becomes of the statements that the answer isn't seen to use. They stay, unless there is a reason."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from specloom.python.definitions import bound_by, role_of
from specloom.python.effects import (
    EFFECT_COMMENT,
    FINDS_GLOBALS,
    is_for_effect,
    registers,
    third_party,
)
from specloom.python.statements import Statement
from specloom.python.syntax import Definition, Function, is_stub, mentioned
from specloom.python.tidy import Import
from specloom.replies.demos import DEMO_HEADING, Demos, bound_value, called, filled, read_on_load

TOUCHES_FILES = frozenset(
    "open read_text read_csv write_text write_bytes touch to_csv"
    " remove unlink rmtree rmdir mkdir makedirs chdir system".split()
)
UNUSED, IN_DEMO = "nothing uses it", "it seems to belong to a demo or another program"


@dataclass
class Leftovers:
    """Of one block. `core` is what the answer uses, and `own_names` what the reply or the file defines."""

    demos: Demos
    core: Sequence[Statement]
    own_names: set[str]
    kept: list[Statement] = field(default_factory=list)
    # Each with the reason. What is in neither is a demo, or serves one.
    named: dict[Statement, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        demos, core = self.demos, set(self.core)
        self._used = {name for each in core for names in each.names for name in names}
        nodes = [each.node for each in demos.block if each.node]
        self._read = {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}
        self._read |= {name for each in core for name in each.names[1]}
        self._modules = {name for node in nodes if isinstance(node, Import) for name in bound_by(node)}
        self._finds_globals = bool(mentioned(*(each.node for each in core if each.node)) & FINDS_GLOBALS)
        rest = [each for each in demos.block if each not in core]
        self._trials = {each for each in rest if self._is_trial(each)}
        self._fed = self._feeding(rest)
        in_demo, absent = False, set[str]()
        for at, each in enumerate(demos.block):
            is_below = at > demos.start
            in_demo |= is_below and self._ends_answer(each)
            if not each.node or each in core or each in demos.plain or each in demos.unfit:
                continue
            reason = self._reason(each, each.node, is_below, in_demo)
            if reason is None:
                # To keep it would bring back what it reads.
                reason = (
                    IN_DEMO if read_on_load(each.node) & absent else demos.undefined_in(each.node) or None
                )
            if reason not in (None, "", UNUSED):
                absent |= each.names[0] - self._used
            if reason is None:
                self.kept.append(each)
            elif reason:
                self.named[each] = reason

    def _ends_answer(self, each: Statement) -> bool:
        """A model that rambles goes on to a demo, or to another program with libraries of its own."""
        if isinstance(each.node, Import) and third_party(each.node) and not each.names[0] & self._used:
            return not EFFECT_COMMENT.search(each.text)
        return each in self._trials or bool(DEMO_HEADING.search(_comments(each)))

    def _is_trial(self, each: Statement) -> bool:
        demos, binds = self.demos, each.names[0]
        if each in demos.plain or each in demos.unfit or binds & demos.tests:
            return not isinstance(each.node, Function) or not self._is_hook(each.node)
        return bool(each.node and demos.runs_subject(each.node)) and not _are_constants(binds)

    def _is_hook(self, node: ast.stmt) -> bool:
        marks = mentioned(*getattr(node, "decorator_list", ()))
        return registers(node, self.own_names) and not marks & {"pytest", "given", "patch"}

    def _feeding(self, rest: Sequence[Statement]) -> set[str]:
        """The names that demos read, and those that go into these."""
        setters: dict[str, list[Statement]] = {}
        for each in rest:
            for name in self._subjects_of(each):
                setters.setdefault(name, []).append(each)
        fed, waiting = set[str](), list(self._trials)
        while waiting:
            names = set().union(*waiting.pop().names) - self._used
            fed |= names
            waiting += [each for name in names for each in setters.pop(name, ())]
        return fed

    def _subjects_of(self, each: Statement) -> set[str]:
        is_plain = each.node and not isinstance(each.node, Definition)
        return each.names[0] | (filled(each.node) if each.node and is_plain else set())

    def _reason(self, each: Statement, node: ast.stmt, is_below: bool, in_demo: bool) -> str | None:
        """None to keep it, and empty to drop it without a word."""
        binds, subjects = each.names[0], self._subjects_of(each)
        if isinstance(node, Import):
            if is_for_effect(each, self._read):
                return IN_DEMO if in_demo and not EFFECT_COMMENT.search(each.text) else None
            return UNUSED if third_party(node) - {"pytest"} and not binds & self._read else ""
        if isinstance(node, Definition):
            if each in self._trials or role_of(node):
                return ""
            if self._is_hook(node):
                is_foreign = in_demo and not read_on_load(node) & self._used
                return IN_DEMO if is_foreign or (binds & self._fed and self._shows_off(node)) else None
            return "" if is_stub(node) else None if self._finds_globals else UNUSED
        is_effect = not binds and subjects <= self._modules
        if is_effect and not is_below:
            return None
        if subjects and subjects <= self._fed:
            return IN_DEMO if is_effect or called(node) & TOUCHES_FILES else ""
        if each in self._trials or (is_below and read_on_load(node) & self._fed - self._modules):
            return "" if binds else IN_DEMO
        if called(node) & TOUCHES_FILES:
            return IN_DEMO
        if not is_below or (_are_constants(binds) and not in_demo):
            return None
        if in_demo:
            return IN_DEMO
        is_variable = bound_value(node) and binds and not each.names[1] & self.demos.subjects
        return UNUSED if is_variable and not self._finds_globals else None

    def _shows_off(self, node: Definition) -> bool:
        """Where the answer is a decorator, a demo needs something to put it on."""
        heads = (getattr(each, "func", each) for each in node.decorator_list)
        return any(isinstance(each, ast.Name) and each.id in self.demos.subjects for each in heads)


def reset_for_demos(demos: Demos, known: set[str]) -> Iterator[tuple[Statement, str]]:
    """Below the answer, a variable that has its value is given another to try. Each comes with any doubt."""
    block = demos.block
    values = {name: bound_value(each.node) for each in block[: max(demos.start, 0)] for name in each.names[0]}
    new = {each.node.name for each in block if isinstance(each.node, Definition)} - known | demos.subjects
    shown = [at for at, each in enumerate(block) if each in demos.plain and at > demos.start]
    watched = {
        name for each in block if each in demos.plain or each.names[0] & demos.tests for name in each.names[1]
    }
    reset = set[str]()
    for at, each in enumerate(block):
        node, (binds, reads) = each.node, each.names
        if not (node and shown and demos.start < at < shown[-1]) or isinstance(node, Definition | Import):
            continue
        if again := (binds - reads) & values.keys() if bound_value(node) else None:
            is_set = demos.runs_subject(node) or not all(_is_placeholder(values[name]) for name in again)
            if at > shown[0] or (is_set and again & watched):
                yield each, "" if at > shown[0] else IN_DEMO
        elif (binds | filled(node)) & known - {"__all__"} and not (reads & new or _are_constants(binds)):
            reset |= binds
            yield each, "" if filled(node) <= reset else IN_DEMO


def _is_placeholder(value: ast.expr | None) -> bool:
    return value is None or ast.unparse(value) in ("None", "...", "''", "0", "()", "[]", "{}", "set()")


def _are_constants(names: set[str]) -> bool:
    return bool(names) and all(name.isupper() or name.startswith("__") for name in names)


def _comments(statement: Statement) -> str:
    return "\n".join(line for line in statement.text.split("\n") if line.startswith("#"))
