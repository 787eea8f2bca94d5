"""Writing a difference as the body of a test that passes on one side alone."""

import ast
import re
from collections.abc import Sequence

from specloom.behaviour.mismatches import CUT, Mismatch, is_compound
from specloom.behaviour.observations import CallAsCode, Observed, Tree
from specloom.behaviour.showing import literal_in, show_tree
from specloom.python.syntax import BUILTINS, names_in, parse_expression

RECEIVER, RESULT = "it", "result"
# Among the words for what a result is shared with.
NEXT_CALL = "next call"
# How a caller gets at what a lazy result holds.
READERS = {"iterator": "list({})", "awaitable": "asyncio.run({})"}
LIBRARIES = ("asyncio", "contextlib", "copy", "io", "numpy", "pickle", "pytest", "re", "warnings")


def as_variable(expression: str) -> str:
    return re.sub(r"\bself\b", RECEIVER, expression, count=1)


def write_check(mismatch: Mismatch, is_old: bool, row: Observed, expression: str) -> str:
    """Write statements that pass on one side alone. Empty where there are none."""
    own, other = (mismatch.old, mismatch.new) if is_old else (mismatch.new, mismatch.old)
    if mismatch.aspect == "sharing":
        holder = own or other
        if not (mismatch.path.startswith(RESULT) and isinstance(holder, str)) or holder.startswith(RESULT):
            return ""
        twin = (
            as_variable(holder)
            if NEXT_CALL not in holder
            else expression + mismatch.path.removeprefix(RESULT)
        )
        if is_compound(row.result) and row.result[0] in ("ndarray", "Series"):
            return f"assert {'' if own else 'not '}numpy.shares_memory({expression}, {twin})"
        return f"assert {expression}{mismatch.path.removeprefix(RESULT)} {'is' if own else 'is not'} {twin}"
    if mismatch.aspect == "effect":
        return _write_effect_check(mismatch.path, row, expression)
    if mismatch.aspect == "outcome" and row.error:
        error = row.error
        reader = READERS.get(row.result[0], "{}") if is_compound(row.result) else "{}"
        lines = ["with pytest.raises(BaseException) as caught:", f"    {reader.format(expression)}"]
        lines.append(f"assert caught.type.__name__ == {error.classes[0]!r}")
        if error.module == "builtins":
            lines = [f"with pytest.raises({error.classes[0]}) as caught:", lines[1]]
        return "\n".join(
            [*lines, f"assert str(caught.value) == {error.message!r}"] if error.is_meant else lines
        )
    if (
        row.ended in ("hung", "died", "unmade")
        or mismatch.path.startswith("database")
        or not parse_expression(expression)
    ):
        return ""
    return _write_assertion(expression, own, other)


def _write_effect_check(path: str, row: Observed, expression: str) -> str:
    if path in ("stdout", "stderr"):
        capture = f"with contextlib.redirect_{path}(io.StringIO()) as output:\n    {expression}"
        return f"{capture}\nassert output.getvalue() == {row.effects.get(path, repr(''))}"
    if path.startswith("warnings"):
        capture = "with warnings.catch_warnings(record=True) as caught:\n"
        capture += f"    warnings.simplefilter('always')\n    {expression}"
        found = "[f'{warning.category.__name__}: {warning.message}' for warning in caught]"
        expected = show_tree(row.effects.get("warnings", ["list", {}])).replace(
            " (pointing at the caller)", ""
        )
        return f"{capture}\nassert {found} == {expected}"
    return ""


def _write_assertion(expression: str, own: Tree, other: Tree) -> str:
    kinds = [tree[0] if is_compound(tree) else "" for tree in (own, other)]
    if isinstance(parse_expression(expression), ast.Compare):
        expression = f"({expression})"
    if kinds[0] in READERS and (kinds[0] == kinds[1] or str(other).startswith("raises ")):
        own = own[1].get("", ["list", own[1]])
        return _write_assertion(READERS[kinds[0]].format(expression), own, None)
    if kinds[0] == "iterator":
        return f"assert hasattr({expression}, '__next__')"
    text = show_tree(own)
    value, other_value = literal_in(own), literal_in(other)
    if (
        value is not ...
        and value != other_value
        and (kinds[0] == kinds[1] or not all(kinds) or other is None)
    ):
        if value is None or isinstance(value, bool):
            return f"assert {expression} is {text}"
        return f"assert {expression} == " + (f"pytest.approx({text})" if isinstance(value, float) else text)
    if kinds[0] and kinds[0] != kinds[1] and kinds[0].isidentifier():
        return f"assert type({expression}).__name__ == {kinds[0]!r}"
    if "float('" in text and kinds[0] in ("", "list", "tuple", "dict"):
        return f"assert repr({expression}) == " + repr(re.sub(r"float\('(-?\w+)'\)", r"\1", text))
    if value is not ... or (isinstance(own, str) and own != CUT and not own.startswith("<")):
        return f"assert repr({expression}) == {text!r}"
    return f"assert str({expression}) == {kinds[0]!r}" if "." in kinds[0] else ""


def with_imports(statements: Sequence[str], written: CallAsCode) -> str:
    code = "\n".join(statements)
    imports = [f"import {name}" for name in LIBRARIES if re.search(rf"(?<![\w.]){name}\.", code)]
    imports += written.imports
    bound, read = names_in("\n".join([*imports, code]))
    imports += [f"from {written.module} import {name}" for name in sorted(read.difference(bound, BUILTINS))]
    return "\n".join([*imports, code])
