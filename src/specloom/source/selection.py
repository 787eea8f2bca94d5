"""Which of a reply's statements go with the definition that was asked for, and what is lost with the rest."""

import ast
import re
from collections.abc import Iterator, Sequence

from specloom.core.draft import Omission
from specloom.core.task import Task
from specloom.source.clashes import fit_imports, hides
from specloom.source.copies import NewCode, originals_of
from specloom.source.definitions import is_method, role_of
from specloom.source.examples import source_of
from specloom.source.programs import entry_point
from specloom.source.scopes import Module, imported_by, one_statement_a_line
from specloom.source.segments import Statement, statements_in
from specloom.source.syntax import Definition, is_stub, mentioned, names_in, undefined_names
from specloom.source.tidy import Import, assemble, changed_by, lay_out, needed_by, without_demos

DEMO_NAME = re.compile(r"(?i)_*(?:test|main|demo|example|run_|check|benchmark)")


def selected(
    targets: set[str], own: Sequence[Statement], others: Sequence[Statement], task: Task
) -> tuple[str, list[Omission]]:
    """Copies of a file's definitions stay in the code, as only the splice can tell whether they differ."""
    tested = [source_of(example) for example in task.examples]
    roots = targets | {part.name for part in task.parts} | undefined_names("\n".join(tested))
    preamble = Module(task.preamble)
    given = names_in(task.preamble)[0] - targets

    def is_given(statement: Statement) -> bool:
        is_clash = any(hides(preamble, each) for each in imported_by(*filter(None, [statement.node])))
        return bool(statement.names[0]) and statement.names[0] <= given and not is_clash

    copies = [each for each in without_demos(own, roots) if is_given(each)]
    new, borrowable = ([each for each in block if not is_given(each)] for block in (own, others))
    new = _without_trial_values(new, targets, task)
    wanted = [*_wanted(new, borrowable, targets, roots, task), *filter(None, [entry_point(own, task)])]
    kept = needed_by(roots, new, borrowable, wanted)
    new_code = NewCode(task, [each.node for each in kept if each.node], preamble.binders)
    omissions = [
        omission
        for each in copies
        if each.node and not isinstance(each.node, Import)
        for omission in new_code.omissions(each.node, originals_of(each.node, preamble))
    ]
    code = lay_out(kept)
    omissions += _dropped(new, others, kept, undefined_names(code) - given)
    if any(hides(preamble, each) for each in imported_by(*new_code.statements)):
        code = _apart_from(preamble, code, omissions)
    return code, omissions


def _without_trial_values(own: Sequence[Statement], targets: set[str], task: Task) -> list[Statement]:
    """Below the definition, a statement that sets the file's variables and uses nothing new is a demo."""
    start = next((at for at, each in enumerate(own) if each.names[0] & targets), len(own))
    known = {*task.known}
    defined = {each.node.name for each in own if isinstance(each.node, Definition)} - known | targets

    def is_trial(each: Statement) -> bool:
        if isinstance(each.node, Definition | Import) or each.names[1] & defined:
            return False
        changed = (each.names[0] | changed_by(each)) & known
        return bool(changed - {"__all__"}) and not any(map(str.isupper, each.names[0]))

    return [*own[:start], *(each for each in own[start:] if not is_trial(each))]


def _wanted(
    own: Sequence[Statement], others: Sequence[Statement], targets: set[str], roots: set[str], task: Task
) -> Iterator[Statement]:
    """What belongs to the answer although the definition doesn't use it."""
    known = {*task.known}
    in_own = {name for each in own for name in each.names[0]}
    elsewhere = [each for each in others if not each.names[0] & (in_own | targets)]
    for block in (own, elsewhere):
        for each in without_demos(block, roots):
            node, (binds, reads) = each.node, each.names
            if isinstance(node, Definition):
                is_wanted = not is_stub(node) and (
                    node.name in known
                    or (task.owner and is_method(node))
                    or mentioned(*node.decorator_list) & targets
                    or re.search(rf"`{node.name}`|\b{node.name}\(", task.requirement)
                )
            elif reads & targets:
                # A registration, or a table of the file that now lists the definition.
                is_wanted = binds & known if binds else reads & known
            elif block is own:
                is_wanted = (binds | changed_by(each)) & known
            else:
                # Other blocks are mostly demos, whose variables may have any name.
                is_wanted = any(map(str.isupper, binds & known))
            if is_wanted and not isinstance(node, Import):
                yield each


def _dropped(
    own: Sequence[Statement], others: Sequence[Statement], kept: Sequence[Statement], missing: set[str]
) -> Iterator[Omission]:
    """Definitions that are neither used nor demos, and those that are needed but broken."""
    for each in [*own, *others]:
        found = None if each.node else re.search(r"(?m)^(?:(?:async )?def |class )?(\w+) *[(:=]", each.text)
        if found and found[1] in missing and re.match(r"(?:async )?def |class |\w+ *=", found[0]):
            yield Omission(f"The reply's `{found[1]}` was left out, as it doesn't parse.", needed=True)
    for each in own:
        node = each.node
        if isinstance(node, Definition) and each not in kept and not (is_stub(node) or role_of(node)):
            shows = "print" in each.names[1] or any(isinstance(part, ast.Assert) for part in ast.walk(node))
            if not shows and not DEMO_NAME.match(node.name):
                yield Omission(f"The reply's `{node.name}` was left out, as nothing uses it.")


def _apart_from(preamble: Module, code: str, omissions: list[Omission]) -> str:
    """With imports that leave the preamble's names as they are."""
    reply = one_statement_a_line(Module(code))
    fitted = fit_imports(reply, preamble, range(len(reply.lines) + 1), {})
    omissions += fitted.omissions
    rest = lay_out(each for each in statements_in(fitted.code) if not isinstance(each.node, Import))
    return assemble("\n".join(map(str, fitted.imports)), rest)
