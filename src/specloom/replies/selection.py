"""Which of a reply's statements go with the definition that was asked for, and what is lost with the rest."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.copies import NewCode, is_asked_for, originals_of
from specloom.python.definitions import is_method
from specloom.python.import_clashes import fit_imports, hides
from specloom.python.scopes import Module, imported_by, one_statement_a_line
from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import Definition, is_stub, names_in, undefined_names
from specloom.python.tidy import Import, assemble, changed_by, lay_out, sets_up
from specloom.replies.demos import Demos, bound_value, filled, read_on_load
from specloom.replies.leftovers import Leftovers, reset_for_demos
from specloom.replies.programs import entry_point
from specloom.replies.segments import Segment
from specloom.spec.examples.parser import source_of

MOST_NAMED = 5


def selected(
    targets: set[str], own: Sequence[Statement], others: Sequence[Segment], task: Task
) -> tuple[str, list[Omission]]:
    """Copies of a file's definitions stay in the code, as only the merger can tell whether they differ."""
    tested = [source_of(example) for example in task.examples]
    subjects = targets | {part.name for part in task.parts}
    roots = subjects | undefined_names("\n".join(tested))
    preamble = Module(task.preamble)
    given = names_in(task.preamble)[0] - targets
    blocks = [own, *(each.statements for each in others)]
    every = [each for block in blocks for each in block]
    defined = {name for each in every for name in each.names[0]} | given | {*task.known}
    defined |= {each.name for each in imported_by(*filter(None, (each.node for each in every)))}
    first, *rest = found = [Demos(block, subjects | {task.owner} - {""}, defined) for block in blocks]
    reasons = first.unfit | dict(reset_for_demos(first, {*task.known}))

    def is_given(statement: Statement) -> bool:
        is_clash = any(hides(preamble, each) for each in imported_by(*filter(None, [statement.node])))
        return bool(statement.names[0]) and statement.names[0] <= given and not is_clash

    def usable(demos: Demos) -> list[Statement]:
        unusable = {*demos.plain, *demos.unfit, *reasons}
        return [each for each in demos.block if each.node and each not in unusable]

    copies = list(filter(is_given, usable(first)))
    new = [each for each in usable(first) if not is_given(each)]
    taken = {name for each in new for name in each.names[0]} | targets
    elsewhere = [
        each
        for demos in rest
        for each in usable(demos)
        if not (is_given(each) or each.names[0] & taken) and _is_borrowable(each, demos)
    ]
    pool, tests = _in_load_order(new, elsewhere), {name for demos in found for name in demos.tests}
    wanted = [*_wanted(new, elsewhere, targets, tests, task), *filter(None, [entry_point(own, task)])]
    core = _needed_by(roots, pool, wanted, subjects | tests)
    own_names = {each.node.name for each in every if isinstance(each.node, Definition)} | {*task.known}
    lent = set(elsewhere)
    for demos, is_fenced in zip(found, [True, *(each.fenced for each in others)], strict=True):
        left = Leftovers(demos, core, own_names)
        if demos is first:
            wanted += [each for each in left.kept if each not in reasons and not is_given(each)]
            reasons = {each: why for each, why in left.named.items() if not is_given(each)} | reasons
        elif is_fenced and demos.start < 0:
            wanted += [each for each in left.kept if each in lent and isinstance(each.node, Definition)]
            apart = [] if demos.plain else [*left.kept, *left.named]
            told = (each for each in apart if not (each.names[0] & (taken | given) or bound_value(each.node)))
            reasons |= dict.fromkeys(told, "it stands apart from the answer")
    kept = _needed_by(roots, pool, wanted, subjects | tests)
    new_code = NewCode(task, [each.node for each in kept if each.node], preamble.binders)
    omissions = [
        omission
        for each in copies
        if each.node and not isinstance(each.node, Import)
        for omission in new_code.omissions(each.node, originals_of(each.node, preamble))
    ]
    code = lay_out(kept)
    omissions += _broken(every, undefined_names(code) - given)
    omissions += _named({each: why for each, why in reasons.items() if why and each not in {*kept}})
    if any(hides(preamble, each) for each in imported_by(*new_code.statements)):
        code = _apart_from(preamble, code, omissions)
    return code, omissions


def _is_borrowable(statement: Statement, demos: Demos) -> bool:
    """Other blocks are mostly demos and other versions, which must not change the answer's variables."""
    node = statement.node
    if not node or demos.runs_subject(node):
        return False
    is_set_up = not demos.plain and demos.start < 0 and bool(filled(node))
    return is_set_up or isinstance(node, Definition | Import | ast.Assign | ast.AnnAssign)


def _in_load_order(own: Sequence[Statement], borrowed: Sequence[Statement]) -> list[Statement]:
    """What is borrowed comes first, unless it needs the answer's own block as it loads."""
    later = {name for each in own if not isinstance(each.node, Import) for name in each.names[0]}
    above, below = [], []
    for each in borrowed:
        if each.node and read_on_load(each.node) & later:
            below.append(each)
            later |= each.names[0]
        else:
            above.append(each)
    return [*above, *own, *below]


def _needed_by(
    roots: set[str], pool: Sequence[Statement], wanted: Sequence[Statement], tried: set[str]
) -> list[Statement]:
    """`wanted`, and all that sets what they and `roots` read. A call of `tried` sets nothing up."""
    pooled, chosen = set(pool), set(wanted)
    pool = [*pool, *(each for each in wanted if each not in pooled)]
    functions = {each.node.name: each for each in pool if isinstance(each.node, Definition)}
    helpers = {name: each for name, each in functions.items() if name not in tried}
    modules = {name for each in pool if isinstance(each.node, Import) for name in each.names[0]}
    providers: dict[str, list[int]] = {}
    for index, each in enumerate(pool):
        names = sets_up(each, functions if isinstance(each.node, Definition) else helpers)
        # Whether a call into a module is set-up or part of a demo depends on where it stands.
        for name in {"*"} if each in chosen else names - (modules - each.names[0]):
            providers.setdefault(name, []).append(index)
    kept: set[int] = set()
    waiting = [*roots, "*"]
    while waiting:
        for index in providers.pop(waiting.pop(), ()):
            kept.add(index)
            waiting += [*pool[index].names[1], *pool[index].names[0]]
    return [pool[index] for index in sorted(kept)]


def _wanted(
    own: Sequence[Statement], elsewhere: Sequence[Statement], targets: set[str], tests: set[str], task: Task
) -> Iterator[Statement]:
    """What the requirement names, and what the file has a place for."""
    known = {*task.known}
    for block in (own, elsewhere):
        for each in block:
            node, (binds, reads) = each.node, each.names
            is_wanted: object
            if isinstance(node, Definition):
                is_named = re.search(rf"`{node.name}`|\b{node.name}\(", task.requirement) or (
                    node.name not in tests and is_asked_for(node.name, task)
                )
                has_place = node.name in known or (task.owner and is_method(node))
                is_wanted = node.name == task.owner or (not is_stub(node) and (is_named or has_place))
            elif block is own and any(_is_asked_for_value(name, task) for name in binds):
                is_wanted = True
            elif reads & targets:
                # A registration, or a table of the file that now lists the definition.
                is_wanted = binds & known if binds else reads & known - {task.owner}
            elif block is own:
                is_wanted = (binds | changed_by(each)) & known
            else:
                # Other blocks are mostly demos, whose variables may have any name.
                is_wanted = any(map(str.isupper, binds & known))
            if is_wanted and not isinstance(node, Import):
                yield each


def _is_asked_for_value(name: str, task: Task) -> bool:
    """A demo's variables are often named after the parameters, which the requirement names too."""
    before = "" if name.isupper() and len(name) > 2 else r"(?:constant|global|module-level|alias) \W?"
    return bool(re.search(rf"{before}\b{name}\b", task.requirement))


def _broken(statements: Iterable[Statement], missing: set[str]) -> Iterator[Omission]:
    for each in statements:
        found = None if each.node else re.search(r"(?m)^(?:(?:async )?def |class )?(\w+) *[(:=]", each.text)
        if found and found[1] in missing and re.match(r"(?:async )?def |class |\w+ *=", found[0]):
            yield Omission(f"The reply's `{found[1]}` was left out, as it doesn't parse.", needed=True)


def _named(reasons: dict[Statement, str]) -> Iterator[Omission]:
    """One sentence for each reason, since a model that rambles leaves many."""
    labels: dict[str, dict[str, None]] = {}
    for each, reason in reasons.items():
        assert each.node
        label = getattr(each.node, "name", "") or ast.unparse(each.node).partition("\n")[0][:60]
        labels.setdefault(reason, {})[f"`{label}`"] = None
    for reason, (label, *more) in labels.items():
        rest = more[:MOST_NAMED] + [f"{len(more) - MOST_NAMED} more"] * (len(more) > MOST_NAMED)
        also = f" The same goes for {', '.join(rest)}." if more else ""
        yield Omission(f"The reply's {label} was left out, as {reason}.{also}")


def _apart_from(preamble: Module, code: str, omissions: list[Omission]) -> str:
    """With imports that leave the preamble's names as they are."""
    reply = one_statement_a_line(Module(code))
    fitted = fit_imports(reply, preamble, range(len(reply.lines) + 1), {})
    omissions += fitted.omissions
    rest = lay_out(each for each in statements_in(fitted.code) if not isinstance(each.node, Import))
    return assemble("\n".join(map(str, fitted.imports)), rest)
