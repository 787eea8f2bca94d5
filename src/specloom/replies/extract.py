"""The code that a reply offers for a task."""

import ast
import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, replace

from specloom.core.checks import Outcome
from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.definitions import is_method, namesakes, role_of
from specloom.python.gaps import ELISION
from specloom.python.imports import imports_for
from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import (
    TOO_DEEP,
    Definition,
    is_stub,
    is_too_deep,
    module_of,
    names_in,
    parse,
    undefined_names,
)
from specloom.python.tidy import Import, assemble, lay_out
from specloom.replies.diffs import patched
from specloom.replies.methods import out_of_classes
from specloom.replies.programs import heading_of, script_in, without_coding_line
from specloom.replies.search_blocks import as_diffs
from specloom.replies.segments import Segment, segments_of
from specloom.replies.selection import selected
from specloom.replies.steps import step_prompt

# Far above any output cap. It bounds the work when a server ignores the cap.
MAX_REPLY_CHARACTERS = 400_000


@dataclass(frozen=True)
class Extracted:
    """What is new, without the task's preamble. `fault` says why it can't be run."""

    code: str
    fault: Outcome | None = None
    omissions: tuple[Omission, ...] = ()
    # The fault in words, where `code` can't show it.
    cause: str = ""


def extract(reply: str, task: Task, truncated: bool = False) -> Extracted:
    truncated = truncated or len(reply) > MAX_REPLY_CHARACTERS
    segments, adrift = _with_diffs_applied(segments_of(as_diffs(reply[:MAX_REPLY_CHARACTERS])), task)
    segments = out_of_classes(segments, task)
    if task.kind != "function":
        found = _script(segments, task, truncated)
    elif not truncated and (script := script_in(segments, task)):
        found = Extracted(script)
    else:
        found = _function(segments, task, truncated) or _body(segments, task, truncated)
        found = found or _misnamed(segments, task, truncated)
    found = found or Extracted("", Outcome.TRUNCATED if truncated else Outcome.EMPTY)
    broken = (each.text for segment in segments for each in segment.statements if not each.node)
    if (found.fault or task.kind != "function") and any(map(is_too_deep, broken)):
        return Extracted("", Outcome.SYNTAX, cause=TOO_DEEP)
    lost = [
        Omission(f"The diff's line `{line}` was left out, as it isn't clear where it goes.", needed=True)
        for line in adrift
        if line not in found.code
    ]
    return replace(found, code=without_coding_line(found.code), omissions=(*found.omissions, *lost[:1]))


def only_definitions(reply: str, task: Task) -> str:
    """The reply's one block, if it has the function and nothing to leave out. Far quicker than `extract`."""
    segments = segments_of(reply[:MAX_REPLY_CHARACTERS])
    blocks = [each.text for each in segments if each.fenced] or [each.text for each in segments]
    if len(blocks) != 1 or len(reply) > MAX_REPLY_CHARACTERS or "__future__" in blocks[0]:
        return ""
    body = module_of(blocks[0]).body
    is_plain = all(isinstance(node, Definition | Import) for node in body)
    return blocks[0] if is_plain and len(namesakes(body, task.name)) == 1 else ""


def program_of(task: Task, added: str) -> str:
    """The task's preamble, and what a reply adds to it."""
    if task.kind == "step":
        return step_prompt(task.preamble, task.requirement) + added
    return assemble(task.preamble, added)


def with_imports(added: str, preamble: str, known: Collection[str] = ()) -> str:
    """For a reply that was started for the model below the place where imports go. The file has `known`."""
    program = f"{preamble}\n{added}"
    if not (imports := imports_for(undefined_names(program) - {*known}, program)):
        return added
    heading = heading_of(added)
    return heading + "\n" * bool(heading) + assemble("\n".join(imports), added.removeprefix(heading))


def main_name(code: str) -> str:
    """The last definition that no other one uses."""
    definitions = [each for each in statements_in(code) if isinstance(each.node, Definition)]
    used = {name for each in definitions for name in each.names[1] - each.names[0]}
    names = [each.node.name for each in definitions if isinstance(each.node, Definition)]
    return next((name for name in reversed(names) if name not in used), names[-1] if names else "")


def _code_in_file(task: Task) -> str:
    """Give the definition that is to be replaced, as the model was shown it, or "" if there is none."""
    present = [segment.text.strip("\n") for segment in segments_of(task.background) if segment.fenced]
    return next((text for text in present if namesakes(module_of(text).body, task.name)), "")


def _with_diffs_applied(segments: list[Segment], task: Task) -> tuple[list[Segment], list[str]]:
    """Also gives the new lines that have no known place."""
    written = _code_in_file(task)
    plain, adrift = [], list[str]()
    for segment in segments:
        diff = patched(segment.text, written or task.stub, is_in_file=bool(written))
        plain += [replace(segment, text=block) for block in diff.blocks] if diff else [segment]
        adrift += diff.adrift if diff else ()
    return plain, adrift


def _function(segments: list[Segment], task: Task, truncated: bool) -> Extracted | None:
    name = re.escape(task.name) or r"\w+"
    header = re.compile(rf"^(?:(?:async )?def|class) {name}\b|^{name} = lambda\b", re.MULTILINE)
    offers = [
        (segment, statement)
        for segment in segments
        for statement in segment.statements
        if header.search(statement.text) and (not statement.node or _binds(statement, task.name))
    ]
    if not offers:
        return None

    def cut_off(segment: Segment, statement: Statement) -> bool:
        return truncated and segment.open_ended and statement is segment.statements[-1]

    def merit(offer: tuple[Segment, Statement]) -> tuple[bool, ...]:
        """Among equals the last wins: a model corrects itself downwards."""
        node, text = offer[1].node, offer[1].text
        is_excerpt = any(other.text.startswith(f"{text}\n") for _, other in offers[:20])
        is_written = not (node and is_stub(node))
        fits = not role_of(node) and (not task.owner or is_method(node))
        return (is_written, not cut_off(*offer), node is not None, not is_excerpt, fits)

    segment, chosen = max(reversed(offers), key=merit)
    if cut_off(segment, chosen):
        return Extracted(chosen.text + "\n", Outcome.TRUNCATED)
    if not chosen.node:
        return Extracted(chosen.text + "\n", Outcome.SYNTAX)
    # Overloads and a property's setter share the name without competing for it.
    rivals = {id(each) for _, each in offers if each is not chosen and task.name and not role_of(each.node)}
    own = [statement for statement in segment.statements if id(statement) not in rivals]
    if truncated and segment.open_ended and own[-1].names[0] & chosen.names[1]:
        return Extracted(lay_out(own), Outcome.TRUNCATED)
    others = [other for other in segments if other is not segment]
    found = _tidied({task.name or main_name(lay_out(own))}, own, others, task)
    if _code_in_file(task) and _ends_in_gap(segment, chosen):
        gap = Omission(f"The reply's `{task.name}` has a part left out at its end.", needed=True)
        return replace(found, omissions=(*found.omissions, gap))
    return found


def _ends_in_gap(segment: Segment, definition: Statement) -> bool:
    """Tell whether a comment such as "the rest is unchanged" ends a definition, whose text stops above it."""
    below = segment.text.rpartition(definition.text.rpartition("\n")[2])[2].lstrip("\n").partition("\n")[0]
    return below.startswith((" ", "\t")) and bool(ELISION.match(below))


def _binds(statement: Statement, name: str) -> bool:
    return not name or name in statement.names[0] or getattr(statement.node, "name", "") == name


def _tidied(targets: set[str], own: list[Statement], others: list[Segment], task: Task) -> Extracted:
    code, omissions = selected(targets, own, others, task)
    return Extracted(code, omissions=tuple(omissions))


def _body(segments: list[Segment], task: Task, truncated: bool) -> Extracted | None:
    """Only the function's body, at whatever indentation."""
    if not task.stub.startswith(("def", "async", "@")):
        return None
    for segment in sorted(segments, key=lambda segment: not segment.fenced):
        if not re.search(r"^\s*(?:return|yield)\b|^\s+\S", segment.text.strip("\n"), re.MULTILINE):
            continue
        text = segment.text.strip("\n")
        # The third is a body whose first line lost its indentation when the reply was stripped.
        for body in (_indented(textwrap.dedent(text)), text, "    " + text.lstrip()):
            whole = Segment(f"{task.stub.rstrip()}\n{body}", segment.fenced, segment.open_ended)
            if _does_something(whole.statements[0].node if whole.statements else None):
                return _function(
                    [whole, *(each for each in segments if each is not segment)], task, truncated
                )
    return None


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _does_something(function: ast.stmt | None) -> bool:
    """Prose can parse as a bare name, and a function under another name is no body."""
    return isinstance(function, Definition) and not all(
        isinstance(each, Definition | Import) or not _is_code(each) for each in function.body
    )


def _is_code(node: ast.stmt | None) -> bool:
    if isinstance(node, ast.Expr):
        # Prose can parse too, as in "Done (almost), thanks".
        acts = isinstance(node.value, ast.IfExp | ast.ListComp | ast.BoolOp) and any(
            isinstance(each, ast.Call) for each in ast.walk(node)
        )
        return acts or isinstance(node.value, ast.Call | ast.Yield | ast.YieldFrom)
    return node is not None and not (isinstance(node, ast.AnnAssign) and node.value is None)


def _misnamed(segments: list[Segment], task: Task, truncated: bool) -> Extracted | None:
    """Code without the wanted name is kept, so that the failure can say what it defines instead."""
    for segment in reversed(segments):
        names = {each.node.name for each in segment.statements if isinstance(each.node, Definition)}
        if names - names_in(task.preamble)[0] and not (truncated and segment.open_ended):
            return _tidied(names - names_in(task.preamble)[0], segment.statements, [], task)
    return None


def _script(segments: list[Segment], task: Task, truncated: bool) -> Extracted | None:
    offers = [each for each in segments if any(_is_code(statement.node) for statement in each.statements)]
    offers = offers or [each for each in segments if each.fenced]
    if not offers:
        return None
    if task.kind == "step":
        segment = max(offers, key=lambda each: each.fenced)
    else:
        segment = max(
            reversed(offers), key=lambda each: (bool(re.search("print|write", each.text)), each.fenced)
        )
    code = textwrap.dedent(segment.text).strip("\n") + "\n"
    if truncated and segment.open_ended:
        return Extracted(code, Outcome.TRUNCATED)
    if segment.fenced and not parse(code):
        return Extracted(code, Outcome.SYNTAX)
    statements = [statement for statement in segment.statements if _is_code(statement.node)]
    if task.kind == "step":
        statements = _after_repeat(statements, task.preamble)
    code = "".join(statement.text + "\n" for statement in statements)
    # A step gets its own words as a heading, which a model's opening comment only repeats.
    return Extracted(re.sub(r"\A#.*\n", "", code) if task.kind == "step" else code)


def _after_repeat(statements: list[Statement], program: str) -> list[Statement]:
    """A chat model often writes the program so far again before it adds to it."""
    earlier = [_bare(statement) for statement in statements_in(program)]
    repeated = 0
    while repeated < len(statements) - 1 and _bare(statements[repeated]) in earlier:
        repeated += 1
    return statements[repeated:]


def _bare(statement: Statement) -> list[str]:
    return [line for line in statement.text.split("\n") if not line.startswith("#")]
