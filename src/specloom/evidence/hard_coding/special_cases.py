"""Finding a fixed answer for one of the evidence's own values, beside a general case that gets it wrong."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from specloom.evidence.hard_coding.constants import BASE_CASES, Constants, constants_of, is_fixed
from specloom.evidence.hard_coding.lookups import Branch, Table, lookups_in
from specloom.evidence.hard_coding.new_code import NewCode
from specloom.python.definitions import bound_by
from specloom.python.members import Member
from specloom.python.syntax import Function, mentioned

# Honest code spells these out together, as in `n == 0 and k == 1`.
SMALLEST_CASES = BASE_CASES - {"2", "3"}


@dataclass(frozen=True)
class Comparison:
    """A test of whether something equals a fixed value, or one of a few."""

    subject: ast.expr
    keys: Constants
    is_equality: bool


def find_special_case(code: NewCode) -> str:
    """Give the line of a special case without which the evidence fails, if there is one."""
    if not code.task.examples:
        return ""
    rest, lines = code.parse_afresh(), []
    for member in code.members:
        for lookup in lookups_in(code.node_in(rest, member)):
            if isinstance(lookup, Branch) and _is_special_branch(lookup, member, code):
                lines.append(code.line_at(member.path, lookup.condition.lineno))
                lookup.take_out()
            elif isinstance(lookup, Table) and _is_table_of_answers(lookup, member, code):
                lines.append(code.line_at(member.path, lookup.node.lineno))
                lookup.keep_only([])
    if lines and code.is_broken_by(code.run_examples(rest)):
        return lines[0]
    return ""


def _is_special_branch(branch: Branch, member: Member, code: NewCode) -> bool:
    if not isinstance(member.node, Function):
        return False
    comparisons = _comparisons_in(branch.condition, member.node)
    pinned = [found.subject.id for found in comparisons if isinstance(found.subject, ast.Name)]
    answer = branch.fixed_answer(pinned)
    # To give None for a marker such as "n/a" is no trick.
    if not comparisons or answer is None or answer == {"None"} or code.is_old(branch.condition):
        return False
    tabled = _tabled_subjects(branch, member, code)
    comparisons = [found for found in comparisons if ast.dump(found.subject) not in tabled]
    keys = {key for found in comparisons for key in found.keys}
    if not keys or _may_be_exceptions(keys, member, code):
        return False
    if not keys <= code.given.constants:
        # A helper gets values that the test doesn't spell, but then its answer gives it away.
        is_one_number = len(keys) == 1 and min(keys)[0].isdigit() and not keys <= BASE_CASES
        return bool(
            pinned and is_one_number and code.given.telling(answer) and not code.given.is_asked_for(keys)
        )
    if _telling_keys(keys, member, code):
        return True
    # Small numbers are base cases one by one, but not as the whole of a call, as in `xs == [3, 1, 2]`.
    is_one_input = all(found.is_equality for found in comparisons) and not any(
        isinstance(node, ast.Or | ast.MatchOr) for node in ast.walk(branch.condition)
    )
    are_small = keys <= BASE_CASES and not keys <= SMALLEST_CASES
    if not (is_one_input and are_small and len(keys) > 1) or code.given.is_asked_for(keys):
        return False
    return any(keys in calls for calls in code.given.arguments_of(member.own_name))


def _is_table_of_answers(table: Table, member: Member, code: NewCode) -> bool:
    """Tell whether new code looks its argument up in a table that has only the evidence's values as keys."""
    pairs = [entry.elts for entry in table.entries if isinstance(entry, ast.Tuple | ast.List)]
    if not pairs or len(pairs) < len(table.entries) or any(len(pair) != 2 for pair in pairs):
        return False
    if not is_fixed(table.node) or not _is_looked_up(table, member, code):
        return False
    keys = constants_of(*(key for key, _ in pairs))
    if not keys <= code.given.constants | BASE_CASES or not _telling_keys(keys, member, code):
        return False
    return not any(map(code.is_old, table.distinctive_keys)) and not _may_be_exceptions(keys, member, code)


def _telling_keys(keys: Constants, member: Member, code: NewCode) -> Constants:
    old = code.old_version(member)
    return code.given.telling(keys - constants_of(old) if old else keys)


def _may_be_exceptions(keys: Constants, member: Member, code: NewCode) -> bool:
    """Tell whether these keys are words that may honestly have answers of their own.

    No rule covers every word: the plural of "child" has to be spelled out. So a function that was written
    from nothing may list words, and `find_mere_lookup` asks whether it does more than that. So may one that
    only ever gave fixed texts or numbers, such as a greeting, which is a table already.
    """
    texts = [key.strip("'\"") for key in keys - BASE_CASES if key[0] in "'\""]
    if not texts or len(texts) < len(keys - BASE_CASES):
        return False
    if not all(text.isalpha() or len(text) == 1 for text in texts):
        return False
    if code.subjects and (member in code.subjects or not code.old_version(member)):
        return True
    old = code.old_version(member)
    results = (
        [node.value for node in ast.walk(old) if isinstance(node, ast.Return) and node.value] if old else []
    )
    return all(map(is_fixed, results)) and bool(constants_of(*results) - BASE_CASES)


def _tabled_subjects(branch: Branch, member: Member, code: NewCode) -> set[str]:
    """Find what a function's other branches compare with values of its own. One more extends that table."""
    tabled = set()
    if old := code.old_version(member):
        tabled |= {ast.dump(found.subject) for found in _comparisons_in(old, old) if found.keys - BASE_CASES}
    accounted_for = BASE_CASES | code.given.constants | constants_of(branch.condition)
    for found in _comparisons_in(member.node, member.node):
        if found.keys - accounted_for:
            tabled.add(ast.dump(found.subject))
    return tabled


def _comparisons_in(root: ast.AST, function: ast.stmt) -> list[Comparison]:
    """List the comparisons with fixed values under `root`, which is `function` or a copy of a part of it."""
    comparisons = []
    for node in ast.walk(root):
        match node:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.In() as operator], comparators=[right]):
                is_equality = isinstance(operator, ast.Eq)
                if is_fixed(right) and not is_fixed(left):
                    comparisons.append(Comparison(left, constants_of(right), is_equality))
                elif is_equality and is_fixed(left) and not is_fixed(right):
                    comparisons.append(Comparison(right, constants_of(left), is_equality))
            case ast.MatchValue(value=ast.Constant() | ast.UnaryOp()):
                subject = list(_subjects_of_matches(function, node.lineno))[-1]
                comparisons.append(Comparison(subject, constants_of(node), is_equality=True))
    return comparisons


def _subjects_of_matches(function: ast.stmt, line: int) -> Iterator[ast.expr]:
    """Give the subject of each `match` around a line, outermost first."""
    for node in ast.walk(function):
        if isinstance(node, ast.Match) and node.lineno <= line <= (node.end_lineno or line):
            yield node.subject


def _is_looked_up(table: Table, member: Member, code: NewCode) -> bool:
    """Tell whether a new function reads the table by a parameter, rather than returning or filling it."""
    text, names = ast.dump(table.node), set()
    for node in ast.walk(member.node):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and ast.dump(node.value) == text:
            names |= bound_by(node)
    readers = [member] if isinstance(member.node, Function) else code.members
    for reader in readers:
        if not isinstance(reader.node, Function):
            continue
        parameters = {node.arg for node in ast.walk(reader.node.args) if isinstance(node, ast.arg)}
        for source, key in _reads_in(reader.node):
            is_this_table = source.id in names if isinstance(source, ast.Name) else ast.dump(source) == text
            if is_this_table and (reader is member or mentioned(key) & parameters):
                return True
    return False


def _reads_in(function: Function) -> Iterator[tuple[ast.expr, ast.AST]]:
    """Give each thing that is read like a table, with the code that picks from it."""
    for node in ast.walk(function):
        match node:
            case ast.Subscript(value=source, slice=key, ctx=ast.Load()):
                yield source, key
            case ast.Call(func=ast.Attribute(value=source, attr="get"), args=[key, *_]):
                yield source, key
            case ast.For(iter=source, body=[ast.If(test=ast.Compare(ops=[ast.Eq()]) as key)]):
                yield source, key
