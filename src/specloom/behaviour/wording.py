"""A differing call, written out as a user reads it."""

import re

from specloom.behaviour.kept_tests import NEXT_CALL, RECEIVER, RESULT, as_variable, with_imports, write_check
from specloom.behaviour.ledger import CallTrial
from specloom.behaviour.mismatches import Mismatch, is_compound
from specloom.behaviour.observations import CallAsCode, Observed, Tree
from specloom.behaviour.showing import clip, shorten_pair, show_tree
from specloom.behaviour.statements import NEW, OLD, Side
from specloom.behaviour.subjects import Code
from specloom.core.behaviour import Difference

LONGEST_WHOLE, LONGEST_CALL = 70, 400
AGAIN = "the same call again"
VERBS = {
    "stdout": "prints",
    "stderr": "prints to stderr",
    "warnings": "warns",
    "logs": "logs",
    "files": "writes",
    "actions": "does",
}


def describe_difference(trial: CallTrial) -> Difference:
    mismatch = trial.mismatches[0]
    old, new = (trial.rows[side][-1] for side in (OLD, NEW))
    between = _calls_leading_to(mismatch, old, new)
    statements, call = _write_call(trial.start.subject.new, trial.written, mismatch, between)
    is_entered = all(is_compound(row.result) and row.result[0] == "context manager" for row in (old, new))
    if is_entered and mismatch.aspect != "result":
        call = f"with {call}, once with a block that ends and once with one that raises"
    expression = _expression_for(mismatch, call, statements, between)
    if mismatch.later:
        old, new = (_later_answer(row, mismatch.later) for row in (old, new))

    shown, texts = expression, [_describe(mismatch, tree) for tree in (mismatch.old, mismatch.new)]
    wholes = [show_tree(row.result) for row in (old, new)]
    if mismatch.aspect == "result" and wholes[0] != wholes[1] and max(map(len, wholes)) <= LONGEST_WHOLE:
        shown, texts = expression.removesuffix(mismatch.path.removeprefix(RESULT)), wholes
    if mismatch.aspect == "effect":
        sort = re.split(r"\W", mismatch.path)[0]
        texts = [f"{VERBS.get(sort, sort)} {show_tree(row.effects.get(sort))}" for row in (old, new)]

    is_code = bool(trial.written and trial.written.is_code)
    tests = ["", ""]
    if is_code and not is_entered:
        tests = [_write_test(trial, OLD, old, between), _write_test(trial, NEW, new, between)]
    text = clip("; ".join([*statements, shown]), LONGEST_CALL)
    return Difference(text, *shorten_pair(*texts), "" if is_code else trial.start.test or "", *tests)


def _write_test(trial: CallTrial, side: Side, row: Observed, between: list[str]) -> str:
    """Write a test of what one side does, with the names that things have there."""
    mismatch = trial.mismatches[0]
    written = next((own.written for own in trial.rows[side] if own.written), None)
    if not written:
        return ""
    statements, call = _write_call(trial.start.subject.on(side), written, mismatch, between)
    expression = _expression_for(mismatch, call, statements, between)
    check = write_check(mismatch, side == OLD, row, expression)
    return check and with_imports([*statements, check], written)


def _calls_leading_to(mismatch: Mismatch, old: Observed, new: Observed) -> list[str]:
    """List the later calls that changed something, on either side, before the one that differs."""
    if not mismatch.later:
        return []
    changing = {
        label for label, answer in [*(old.later or ()), *(new.later or ())] if answer.has_changed_state
    }
    return [label for label, _ in (old.later or ())[: mismatch.later[0]] if label in changing]


def _later_answer(row: Observed, later: tuple[int, str]) -> Observed:
    answers = [
        (abs(place - later[0]), place)
        for place, (label, _) in enumerate(row.later or ())
        if label == later[1]
    ]
    return row.later[min(answers)[1]][1] if row.later and answers else Observed("unmade")


def _describe(mismatch: Mismatch, tree: Tree) -> str:
    if mismatch.aspect != "sharing":
        return show_tree(tree)
    if not mismatch.path.startswith(RESULT):
        return f"keeps {mismatch.path} itself" if tree else f"doesn't keep {mismatch.path} itself"
    subject = "it" if mismatch.path == RESULT else f"its {mismatch.path.removeprefix(RESULT)}"
    return f"{subject} is the same object as {as_variable(tree)}" if tree else f"{subject} is a new object"


def _write_call(
    code: Code, written: CallAsCode | None, mismatch: Mismatch, between: list[str]
) -> tuple[list[str], str]:
    """Give the statements that come first, and the call. What the mismatch is about gets a variable."""
    if not written:
        return [], f"{code.declaration.name}(...)"
    about = mismatch.later[1] if mismatch.later else mismatch.path
    if mismatch.aspect == "sharing":
        about = f"{mismatch.old} {mismatch.new}"
    words = set(re.findall(r"(?<![\w.'\"])[^\W\d]\w*", " ".join([*between, about])))
    words.update(name for name, _, _ in written.assignments)
    codes, statements = dict(written.codes), []
    for name in codes:
        is_reused = name == "self" and (written.earlier or about == AGAIN or NEXT_CALL in about)
        if name.isidentifier() and (name in words or is_reused):
            statements.append(f"{as_variable(name)} = {codes[name]}")
            codes[name] = as_variable(name)
    statements += [
        f"{as_variable(name)}{attribute} = {value}" for name, attribute, value in written.assignments
    ]
    for method, arguments in written.earlier:
        is_own = method == code.node.name
        statements.append(
            spell_call(code, written, codes, arguments) if is_own else f"{RECEIVER}.{method}({arguments})"
        )
    given = [
        f"{key}={codes.get(value, value)}" if key else codes.get(value, value)
        for key, value in written.layout
    ]
    return statements, spell_call(code, written, codes, ", ".join(given))


def spell_call(code: Code, written: CallAsCode, codes: dict[str, str], arguments: str) -> str:
    holder = written.head or codes.get("self", "")
    if code.kind in ("function", "closure") or (code.kind == "constructor" and "self" not in codes):
        return f"{holder}({arguments})"
    if code.kind == "setter":
        return f"setattr({holder}, {code.node.name!r}, {arguments})"
    return f"{holder}.{code.node.name}" + ("" if code.kind == "property" else f"({arguments})")


def _expression_for(mismatch: Mismatch, call: str, statements: list[str], between: list[str]) -> str:
    """Give the expression whose value differs. The call goes among the statements if it only comes first."""
    suffix = mismatch.path.removeprefix(RESULT) if mismatch.aspect == "result" else ""
    if mismatch.later:
        label = mismatch.later[1]
        uses_result = re.search(rf"\b{RESULT}\b", " ".join([*between, label]))
        statements.append(f"{RESULT} = {call}" if uses_result else call)
        statements += map(as_variable, between)
        return (call if label == AGAIN else as_variable(label)) + suffix
    if mismatch.aspect == "change":
        statements.append(call)
        return as_variable(mismatch.path)
    return call + suffix
