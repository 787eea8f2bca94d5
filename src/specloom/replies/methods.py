"""A reply that has a class around what was asked for."""

import ast
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace

from specloom.core.task import Task
from specloom.python.definitions import is_filler, namesakes
from specloom.python.indents import shifted_out
from specloom.python.syntax import Function, defines, first_line, is_stub, last_line, mentioned, module_of
from specloom.replies.segments import Segment
from specloom.spec.examples.parser import source_of


def out_of_classes(segments: list[Segment], task: Task) -> list[Segment]:
    """With the wanted definition at the top level."""
    if task.owner:
        return [_rewritten(each, task, _with_method_lifted) for each in segments]
    nodes = [each.node for segment in segments for each in segment.statements if each.node]
    if task.kind != "function" or not all(map(is_stub, namesakes(nodes, task.name))):
        return segments
    return [_rewritten(each, task, _as_function) for each in segments]


def _rewritten(segment: Segment, task: Task, change: Callable[[str, ast.ClassDef, Task], str]) -> Segment:
    texts = []
    for each in segment.statements:
        home = next(iter(module_of(each.text).body), None) if isinstance(each.node, ast.ClassDef) else None
        texts.append(change(each.text, home, task) if isinstance(home, ast.ClassDef) else each.text)
    changed = texts != [statement.text for statement in segment.statements]
    return replace(segment, text="\n".join(texts)) if changed else segment


def _with_method_lifted(text: str, home: ast.ClassDef, task: Task) -> str:
    """The other members stay in the class, and so do its decorators and bases."""
    if home.name != task.owner:
        return text
    methods = [each for each in home.body if defines(each, task.name)]
    lifted = {at for each in methods for at in range(first_line(each), last_line(each) + 1)}
    rest = [line for at, line in enumerate(text.split("\n"), 1) if at not in lifted]
    if all(each in methods or is_filler(each) for each in home.body):
        heading = ast.ClassDef(**{**dict(ast.iter_fields(home)), "body": [ast.Pass()]})
        rest = [ast.unparse(heading)] if home.decorator_list or home.bases or home.keywords else []
    return "\n".join([*rest, *(shifted_out(text, each) for each in methods)])


def _as_function(text: str, home: ast.ClassDef, task: Task) -> str:
    """As in LeetCode's `class Solution`. A method that needs its class is called through it."""
    method = next((each for each in reversed(home.body) if defines(each, task.name)), None)
    if not isinstance(method, Function) or is_stub(method) or home.name in task.known or _takes_state(home):
        return text
    kinds = mentioned(*method.decorator_list)
    receiver = [] if "staticmethod" in kinds else [*method.args.posonlyargs, *method.args.args][:1]
    needed = {home.name, "super", *(each.arg for each in receiver)}
    is_alone = all(each is method or is_filler(each) for each in home.body)
    is_tested = any(home.name in source_of(each) for each in task.examples)
    if not is_alone or is_tested or mentioned(method) & needed or kinds - {"staticmethod"}:
        return f"{text}\n{_caller(home, method, receiver)}"
    function = re.sub(r"\A@staticmethod.*\n", "", shifted_out(text, method))
    for each in receiver:
        function = re.sub(rf"\(\s*?{each.arg}\b(?::[^,)]*)?(?:, ?)?", "(", function, count=1)
    return function if module_of(function).body else f"{text}\n{_caller(home, method, receiver)}"


def _takes_state(home: ast.ClassDef) -> bool:
    """Whether an instance can't be made without arguments."""
    makers = [each for each in home.body if isinstance(each, Function) and each.name == "__init__"]
    has_fields = any(isinstance(each, ast.AnnAssign) and not each.value for each in home.body)
    return has_fields or any(len(each.args.args) - len(each.args.defaults) > 1 for each in makers)


def _caller(home: ast.ClassDef, method: Function, receiver: list[ast.arg]) -> str:
    given = method.args
    only, usual = ([each for each in own if each not in receiver] for own in (given.posonlyargs, given.args))
    taken = ast.arguments(**{**dict(ast.iter_fields(given)), "posonlyargs": only, "args": usual})
    passed = [
        *(each.arg for each in [*only, *usual]),
        *(f"*{each.arg}" for each in filter(None, [given.vararg])),
        *(f"{each.arg}={each.arg}" for each in given.kwonlyargs),
        *(f"**{each.arg}" for each in filter(None, [given.kwarg])),
    ]
    is_async = isinstance(method, ast.AsyncFunctionDef)
    returns = f" -> {ast.unparse(method.returns)}" if method.returns else ""
    body = f"return {'await ' * is_async}{home.name}().{method.name}({', '.join(passed)})"
    header = f"{'async ' * is_async}def {method.name}({ast.unparse(taken)}){returns}:"
    return f"{header}\n{textwrap.indent(body, '    ')}"
