"""Which statements of a block for `fix` or `edit` only try the change out, and so stay out of the file."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.finding import Omission
from specloom.edits.merging import label_of
from specloom.edits.pairing import Value, namesakes_of
from specloom.python.copies import form
from specloom.python.definitions import bound_by, is_filler, last_name
from specloom.python.scopes import Module
from specloom.python.statements import statements_in
from specloom.python.syntax import Definition, mentioned, module_of
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.demos import PRINTS, TEST_NAME, TEST_RUNNERS, Demos, called, read_on_load
from specloom.replies.programs import ARGUMENT_READERS

MOST_NAMED = 5


@dataclass(frozen=True)
class Trials:
    statements: Sequence[ast.stmt] = ()
    # A note for those beyond doubt, and a needed omission for each that may be meant for the file.
    omissions: Sequence[Omission] = ()


def find_trials(block: Module, file: Module, wanted: set[str], is_test_file: bool) -> Trials:
    """Find a block's demos and tests. `wanted` holds the names that the user or the model's briefing gave."""
    nodes = [node for node in block.tree.body if not (isinstance(node, Import) or is_filler(node))]
    defined = {node.name for node in nodes if isinstance(node, Definition)}
    is_script = not defined and not any(isinstance(node, Definition) for node in file.tree.body)
    is_program = not file.text.strip() and _reads_input(nodes)
    if is_script or is_program:
        return Trials()
    subjects = defined if is_test_file else defined & {*file.binders, *wanted}
    demos = Demos(statements_in(block.text), subjects, {*file.binders, *block.binders})
    plain_lines = {statement.node.lineno for statement in demos.plain if statement.node}
    present = {form(node) for node in file.tree.body if not isinstance(node, Definition)}
    suspects = [node for node in nodes if node.lineno in plain_lines and form(node) not in present]
    if len(nodes) == 1 or not any(map(is_main_guard, file.tree.body)):
        suspects = [node for node in suspects if not _is_entry_point(node, nodes, defined - {"main"})]
    # A function that merely prints is a demo only if its name says so, or if a demo calls it.
    tests = {name for name in demos.tests - file.binders.keys() if TEST_NAME.match(name)}
    tests |= demos.tests & mentioned(*suspects) - file.binders.keys()
    # What the rest of the block uses is no test, whatever its name.
    while used := tests & mentioned(
        *(node for node in nodes if node not in suspects and not bound_by(node) & tests)
    ):
        tests -= used
    suspects += [node for node in nodes if isinstance(node, Definition) and node.name in tests]
    suspects += _variables_of(suspects, nodes, file, wanted)
    statements = [node for node in nodes if node in suspects]
    doubtful = [node for node in statements if _may_be_meant(node, statements, file, tests)]
    omissions = [
        Omission(f"The reply's `{label_of(node)}` was left out, as it may be a demo.", needed=True)
        for node in doubtful
    ]
    if statements and not doubtful:
        labels = [f"`{label_of(node)}`" for node in statements[:MOST_NAMED]]
        if statements[MOST_NAMED:]:
            labels.append(f"{len(statements) - MOST_NAMED} more")
        omissions.append(Omission(f"The reply's demo was left out: {', '.join(labels)}."))
    return Trials(statements, omissions)


def is_only_demo(code: str) -> bool:
    """Tell whether a block of its own shows code in use or tests it, rather than being a piece of a file."""
    nodes = [node for node in module_of(code).body if not isinstance(node, Import)]
    if any(
        isinstance(part, ast.Return)
        for node in nodes
        if not isinstance(node, Definition)
        for part in ast.walk(node)
    ):
        return False
    # A line of output, or a command such as `pytest -q`, may parse as an expression.
    is_bare = bool(nodes) and isinstance(nodes[-1], ast.Expr)
    return is_bare or any(_checks(node) or mentioned(node) & PRINTS for node in nodes)


def _reads_input(nodes: Sequence[ast.stmt]) -> bool:
    return bool(mentioned(*nodes) & (ARGUMENT_READERS | {"input", "stdin"}))


def _is_entry_point(node: ast.stmt, nodes: Sequence[ast.stmt], defined: set[str]) -> bool:
    """Tell a `__main__` guard that runs the program from one that tests it or makes up its arguments."""
    if not is_main_guard(node):
        return False
    if len(nodes) == 1 or _reads_input(nodes):
        return True
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
    makes_up_arguments = any(
        last_name(call.func) in defined and (call.args or call.keywords) for call in calls
    )
    runs_tests = any(name.startswith("test") for name in called(node))
    return not (makes_up_arguments or runs_tests or _checks(node))


def _checks(node: ast.stmt) -> bool:
    return bool(mentioned(node) & TEST_RUNNERS) or any(
        isinstance(part, ast.Assert) for part in ast.walk(node)
    )


def _variables_of(
    trials: Sequence[ast.stmt], nodes: Sequence[ast.stmt], file: Module, wanted: set[str]
) -> list[ast.stmt]:
    """Find the values that only the demos read, as in `result = f(1)`."""
    rest = [node for node in nodes if node not in trials]
    values = [node for node in rest if isinstance(node, Value) and bound_by(node)]
    first_definition = min((node.lineno for node in rest if isinstance(node, Definition)), default=0)
    read, found = mentioned(*trials), list[ast.stmt]()
    for node in reversed(values):
        names = bound_by(node)
        olds = namesakes_of(file.tree.body, node)
        if not names <= read or form(node) in map(form, olds):
            continue
        if olds:
            # Below the definitions, a demo may give the file's variable a value to try.
            is_trial = 0 < first_definition < node.lineno
        else:
            others = [other for other in rest if other is not node and other not in found]
            is_trial = not names & (mentioned(*others, file.tree) | wanted)
        if is_trial:
            found.append(node)
            read |= mentioned(node)
    return found


def _may_be_meant(node: ast.stmt, trials: Sequence[ast.stmt], file: Module, tests: set[str]) -> bool:
    """Tell whether a statement that looks like a demo could as well be a part of the change."""
    if isinstance(node, Definition):
        return node.name == "main" and not any(called(other) & {"main"} for other in trials)
    if is_main_guard(node):
        return any(map(is_main_guard, file.tree.body))
    if bound_by(node) & file.binders.keys():
        return True
    if isinstance(node, Value):
        # It serves a demo only if one reads it.
        return not bound_by(node) & mentioned(*(other for other in trials if other is not node))
    shows = bool(called(node) & (PRINTS | tests - {"main"})) or _checks(node)
    if shows:
        return any(called(old) & PRINTS for old in file.tree.body if isinstance(old, ast.Expr | ast.For))
    variables = {name for other in trials if isinstance(other, Value) for name in bound_by(other)}
    return not read_on_load(node) & variables
