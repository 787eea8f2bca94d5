"""A difference as a user reads it, and as a test."""

import ast
import re
from collections.abc import Mapping, Sequence

from specloom.behaviour.ledger import CallTrial
from specloom.behaviour.mismatches import CUT, Mismatch, is_compound
from specloom.behaviour.observations import CallAsCode, Observed, Tree
from specloom.behaviour.subjects import NEW, OLD, Code
from specloom.core.behaviour import Difference
from specloom.inputs.shapes import literal_of
from specloom.python.syntax import parse_expression

LONGEST_WHOLE, LONGEST_SHOWN, LONGEST_CALL, CONTEXT = 70, 300, 400, 40
RECEIVER, RESULT, AGAIN = "it", "result", "the same call again"
VERBS = {
    "stdout": "prints",
    "stderr": "prints to stderr",
    "warnings": "warns",
    "logs": "logs",
    "files": "writes",
    "actions": "does",
}
BRACKETS = {"list": "[{}]", "tuple": "({})", "set": "{{{}}}", "iterator": "iter([{}])"}
# How a caller gets at what a lazy result holds.
READERS = {"iterator": "list({})", "awaitable": "asyncio.run({})"}
LIBRARIES = ("asyncio", "contextlib", "copy", "io", "pickle", "pytest", "re", "warnings")


def show_tree(tree: Tree) -> str:
    """Write a value much as Python would, without its private attributes."""
    if not is_compound(tree):
        return "nothing" if tree is None else str(tree)
    kind, parts = tree
    if kind in ("DataFrame", "Series", "ndarray", "Index"):
        return _show_array(kind, parts)
    items = {key[1:-1]: show_tree(part) for key, part in parts.items() if re.fullmatch(r"(?s)\[.*\]", key)}
    is_sequence = list(items) == [*map(str, range(len(items) - 1)), *list(items)[-1:]] and kind != "dict"
    is_sequence = is_sequence and list(items)[-1:] in ([], ["..."], [str(len(items) - 1)])
    inside = ", ".join(items.values() if is_sequence else (f"{key}: {item}" for key, item in items.items()))
    if kind == "dict":
        return f"{{{inside}}}"
    if kind in BRACKETS and (items or kind != "set"):
        return BRACKETS[kind].format(inside + ("," if kind == "tuple" and len(items) == 1 else ""))
    if "." in kind:
        return str(kind)
    fields = literal_in(parts.get(".__match_args__"))
    if isinstance(fields, tuple):
        named = [f"{name}={item}" for name, item in zip(fields, items.values(), strict=False)]
        return f"{kind}({', '.join(named)})"
    shown = [f"[{inside}]" if is_sequence else f"{{{inside}}}"] if items else []
    for key, part in parts.items():
        if not key:
            shown.append(show_tree(part))
        elif key[1:-1] not in items and not key.startswith("._"):
            shown.append(f"{key.removeprefix('.')}={show_tree(part)}")
    return f"{kind}({', '.join(shown)})" if shown or kind in ("set", "frozenset") else f"<{kind} object>"


def _show_array(kind: str, parts: Mapping[str, Tree]) -> str:
    """A frame is shown by its columns' values. Its index is shown only if it isn't the usual one."""
    values = {
        key.removesuffix(".tolist()"): show_tree(part)
        for key, part in parts.items()
        if key.endswith(".tolist()")
    }
    if kind == "DataFrame":
        shown = [
            "{" + ", ".join(f"{key[1:-1]}: {text}" for key, text in values.items() if key[0] == "[") + "}"
        ]
    else:
        shown = [*values.values(), f"dtype={show_tree(parts.get('.dtype.name'))}"]
    index: Tree = parts.get(".index")
    labels = literal_in(index[1].get(".tolist()")) if is_compound(index) else []
    if isinstance(labels, list) and labels != list(range(len(labels))):
        shown.append(f"index={labels}")
    return f"{kind}({', '.join(shown)})"


def shorten_pair(old: str, new: str) -> tuple[str, str]:
    """Shorten two texts around the place where they begin to differ."""
    if max(len(old), len(new)) <= LONGEST_SHOWN:
        return old, new
    common = next(
        (index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]),
        min(len(old), len(new)),
    )
    start = max(0, common - CONTEXT)
    head = "..." if start else ""
    return head + _clip(old[start:], LONGEST_SHOWN), head + _clip(new[start:], LONGEST_SHOWN)


def describe_difference(trial: CallTrial) -> Difference:
    mismatch = trial.mismatches[0]
    old, new = (trial.rows[side][-1] for side in (OLD, NEW))
    statements, call = _write_call(trial, mismatch)
    is_entered = all(is_compound(row.result) and row.result[0] == "context manager" for row in (old, new))
    if is_entered and mismatch.aspect != "result":
        call = f"with {call}, once with a block that ends and once with one that raises"
    expression = _expression_for(mismatch, call, statements)
    if mismatch.later:
        old, new = (_later_answer(row, mismatch.later) for row in (old, new))

    shown, texts = expression, [_describe(mismatch, tree) for tree in (mismatch.old, mismatch.new)]
    wholes = [show_tree(row.result) for row in (old, new)]
    if mismatch.aspect == "result" and wholes[0] != wholes[1] and max(map(len, wholes)) <= LONGEST_WHOLE:
        shown, texts = expression.removesuffix(mismatch.path.removeprefix(RESULT)), wholes
    if mismatch.aspect == "effect":
        sort = re.split(r"\W", mismatch.path)[0]
        texts = [f"{VERBS.get(sort, sort)} {show_tree(row.effects.get(sort))}" for row in (old, new)]

    written = trial.written
    is_code = bool(written and written.is_code)
    tests = ["", ""]
    if written and is_code and not is_entered:
        for side, row in ((OLD, old), (NEW, new)):
            check = _write_check(mismatch, side == OLD, row, expression)
            tests[side] = check and _with_imports([*statements, check], written)
    text = _clip("; ".join([*statements, shown]), LONGEST_CALL)
    return Difference(text, *shorten_pair(*texts), "" if is_code else trial.start.test or "", *tests)


def _clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."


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
    return f"{subject} is the same object as {_as_variable(tree)}" if tree else f"{subject} is a new object"


def _as_variable(expression: str) -> str:
    return re.sub(r"\bself\b", RECEIVER, expression, count=1)


def _write_call(trial: CallTrial, mismatch: Mismatch) -> tuple[list[str], str]:
    """Give the statements that come first, and the call. What the mismatch is about gets a variable."""
    code, written = trial.start.subject.new, trial.written
    if not written:
        return [], f"{code.declaration.name}(...)"
    about = mismatch.later[1] if mismatch.later else mismatch.path
    if mismatch.aspect == "sharing":
        about = f"{mismatch.old} {mismatch.new}"
    words = set(re.findall(r"(?<![\w.'\"])[^\W\d]\w*", about))
    words.update(name for name, _, _ in written.assignments)
    codes, statements = dict(written.codes), []
    for name in codes:
        is_reused = name == "self" and (written.earlier or about == AGAIN)
        if name.isidentifier() and (name in words or is_reused):
            statements.append(f"{_as_variable(name)} = {codes[name]}")
            codes[name] = _as_variable(name)
    statements += [
        f"{_as_variable(name)}{attribute} = {value}" for name, attribute, value in written.assignments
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


def _expression_for(mismatch: Mismatch, call: str, statements: list[str]) -> str:
    """Give the expression whose value differs. The call goes among the statements if it only comes first."""
    suffix = mismatch.path.removeprefix(RESULT) if mismatch.aspect == "result" else ""
    if mismatch.later:
        label = mismatch.later[1]
        statements.append(f"{RESULT} = {call}" if re.search(rf"\b{RESULT}\b", label) else call)
        return (call if label == AGAIN else _as_variable(label)) + suffix
    if mismatch.aspect == "change":
        statements.append(call)
        return _as_variable(mismatch.path)
    return call + suffix


def _write_check(mismatch: Mismatch, is_old: bool, row: Observed, expression: str) -> str:
    """Write statements that pass on one side alone. Empty where there are none."""
    own, other = (mismatch.old, mismatch.new) if is_old else (mismatch.new, mismatch.old)
    if mismatch.aspect == "sharing":
        holder = own or other
        if not (mismatch.path.startswith(RESULT) and isinstance(holder, str)) or holder.startswith(RESULT):
            return ""
        twin = (
            _as_variable(holder)
            if "next call" not in holder
            else expression + mismatch.path.removeprefix(RESULT)
        )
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
    if kinds[0] in READERS and kinds[0] == kinds[1]:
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


def literal_in(tree: Tree) -> object:
    """Give the plain value that a tree stands for, or else `...`."""
    node = parse_expression(show_tree(tree))
    is_whole = node and not any(
        isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node)
    )
    return literal_of(node) if node and is_whole else ...


def _with_imports(statements: Sequence[str], written: CallAsCode) -> str:
    code = "\n".join(statements)
    imports = [f"import {name}" for name in LIBRARIES if re.search(rf"(?<![\w.]){name}\.", code)]
    return "\n".join([*imports, *written.imports, code])
