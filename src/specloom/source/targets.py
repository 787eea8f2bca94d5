"""Which definition of a file a requirement means, and the task of writing it there."""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.source.examples import names_from_program, source_of
from specloom.source.indents import shifted_out
from specloom.source.prose import find_examples
from specloom.source.requirement import (
    cleaned,
    names_called,
    outline_task,
    readable,
    signature_in,
    with_examples,
)
from specloom.source.splice import find_definition
from specloom.source.stubs import docstring_of, header_of, is_exception
from specloom.source.syntax import (
    Definition,
    Function,
    defines,
    is_stub,
    module_of,
    names_in,
    parse,
    without_docstrings,
)

LABELS = {"fix", "function", "goal", "implement", "note", "task", "todo", "write"}
LONGEST_OLD_CODE = 3000
LONGEST_OUTLINED_METHOD = 600
# A body under one of these is meant to stay empty.
DECLARATIONS = re.compile(r"abstract|overload|Protocol")


def task_in(
    file_text: str, requirement: str, typed_examples: Sequence[str], imported: Sequence[str] = ()
) -> Task:
    """`imported` are the names that the specifying tests take from this file."""
    module = parse(file_text)
    assert module
    with readable():
        text = cleaned(requirement)
        task = outline_task(text, names_called(typed_examples))
        owner, name = _chosen(module, text, task.name, "\n".join(typed_examples), imported)
        if name != task.name:
            task = Task(text, name=name, stub=signature_in(text.replace(f"{owner}.{name}", name), name))
            task = replace(task, examples=tuple(find_examples(text, owner or name)))
        known = tuple(sorted(names_in(file_text)[0] - {"" if owner else name}))
        task = replace(task, owner=owner, known=known)
        if old := find_definition(module, name, owner):
            task = _over(shifted_out(file_text, old), task)
        if home := find_definition(module, owner, ""):
            task = replace(task, surroundings=_class_outline(file_text, home, name))
        return with_examples(task, typed_examples)


def stubs_in(module: ast.Module) -> list[tuple[str, str]]:
    def unwritten(node: ast.stmt) -> bool:
        marks = [*getattr(node, "decorator_list", ()), *getattr(node, "bases", ())]
        return (
            is_stub(node)
            and not is_exception(node)
            and not DECLARATIONS.search(" ".join(map(ast.unparse, marks)))
        )

    found = [("", node.name) for node in module.body if isinstance(node, Definition) and unwritten(node)]
    classes = [node for node in module.body if isinstance(node, ast.ClassDef) and not is_stub(node)]
    return found + [
        (home.name, node.name)
        for home in classes
        for node in home.body
        if isinstance(node, Function) and unwritten(node)
    ]


def _chosen(
    module: ast.Module, text: str, guess: str, examples: str, imported: Sequence[str]
) -> tuple[str, str]:
    """The class, if it is a method, and the name."""
    opening = re.match(r"\W*(?:(\w+)\.)?(\w+)`?\s*(?:[(:]|\Z)", text)
    if opening and isinstance(find_definition(module, opening[1] or "", ""), ast.ClassDef):
        return opening[1], opening[2]
    if opening and opening[1] and opening[1][0].isupper():
        raise InputError(f"The file has no class {opening[1]}. Check the name.")
    stubs = stubs_in(module)
    lead = opening[2] if opening and not opening[1] else ""
    named = [each for each in stubs if each[1] == lead]
    # "Task: ..." is a label, and "median: ..." a name.
    is_name = (
        lead.isidentifier()
        and lead.islower()
        and lead not in LABELS
        and not keyword.iskeyword(lead)
        and not guess
    )
    if not named and lead and (is_name or lead == guess or find_definition(module, lead, "")):
        return "", lead
    named = named or [each for each in stubs if re.search(rf"\b{each[1]}\(", examples) or each[1] == guess]
    if not named and guess:
        return "", guess
    named = named or [each for each in stubs if re.search(rf"\b{each[1]}\b", text)] or stubs
    named = named or [
        ("", name) for name in imported if name not in {getattr(node, "name", "") for node in module.body}
    ]
    if len(named) == 1:
        return named[0]
    choices = ", ".join(".".join(filter(None, each)) for each in named[:10])
    raise InputError(
        f"It isn't clear what to write{f': {choices}' if choices else ''}."
        ' Begin the requirement with its name, as in "median(xs): ..." or "Stack.peek: ...".'
    )


def _over(old_code: str, task: Task) -> Task:
    """A stub says what is wanted. A written definition is only what the model starts from."""
    node = module_of(old_code).body[0]
    assert isinstance(node, Definition)
    if not is_stub(node):
        bare = without_docstrings(old_code)
        header = header_of(bare, cast(Definition, module_of(bare).body[0]))
        present = f"Its present code, which is to be replaced:\n```python\n{old_code[:LONGEST_OLD_CODE]}\n```"
        return replace(
            task,
            background=present,
            stub=task.stub or (header if isinstance(node, Function) else f"class {node.name}:"),
        )
    documented = "\n\n".join(
        filter(
            None, (docstring_of(old_code, each) for each in ast.walk(node) if isinstance(each, Definition))
        )
    )
    said = task.requirement if " " in task.requirement.strip() else ""
    found = [each for each in find_examples(documented, task.owner or task.name) if _stands_alone(each, task)]
    return replace(
        task,
        requirement=documented or said or f"Write `{node.name}`.",
        background=said if documented else "",
        stub=header_of(old_code, node),
        examples=(*task.examples, *found),
    )


def _stands_alone(example: Example, task: Task) -> bool:
    """A docstring's example may rely on names that only the project's doctest set-up gives."""
    return names_from_program(source_of(example)) <= {task.name, *task.known}


def _class_outline(text: str, home: Definition, name: str) -> str:
    """The constructor stands whole, since it shows the attributes."""
    lines = [text.split("\n")[home.lineno - 1].strip()]
    for node in home.body:
        if not isinstance(node, Function | ast.Assign | ast.AnnAssign) or defines(node, name):
            continue
        code = without_docstrings(shifted_out(text, node))
        if isinstance(node, Function) and (node.name != "__init__" or len(code) > LONGEST_OUTLINED_METHOD):
            code = f"def {node.name}({ast.unparse(node.args)}): ..."
        lines += [f"    {line}" for line in code[:LONGEST_OUTLINED_METHOD].splitlines()]
    return "\n".join(lines[:60])
