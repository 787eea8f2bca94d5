"""Where a reply that is still being written stops being useful."""

from specloom.core.exchange import Request, cut_at_stop
from specloom.python.imports import import_for
from specloom.python.syntax import defines, is_stub, parse_or_error, undefined_names


def useful_part(text: str, request: Request) -> str:
    text = cut_at_stop(text, request.stop)
    if request.until_defined and (end := end_of_definition(request.prefix + text, request.until_defined)):
        return text[: max(0, end - len(request.prefix))]
    return text


def end_of_definition(text: str, name: str) -> int | None:
    """The offset after `name` and all that it needs, once the text has moved on to something else."""
    before, _, last_line = text.rstrip().rpartition("\n")
    if not before or last_line[0] in " \t#":
        return None
    code = before.removeprefix("```python\n")
    tree = parse_or_error(code)
    if isinstance(tree, SyntaxError):
        finished = last_line.startswith("```") and "triple-quoted" not in str(tree)
    elif last_line.startswith("```"):
        finished = True
    else:
        written = any(defines(node, name) and not is_stub(node) for node in tree.body)
        finished = written and all(import_for(needed, code) for needed in undefined_names(code))
    return len(before) + 1 if finished else None
