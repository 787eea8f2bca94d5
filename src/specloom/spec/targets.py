"""Which definition of a file a requirement means, and the task of writing it there."""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.python.definitions import find_definition
from specloom.python.indents import shifted_out
from specloom.python.syntax import (
    Definition,
    Function,
    defines,
    first_line,
    is_stub,
    mentioned,
    module_of,
    names_in,
    parse,
    without_docstrings,
)
from specloom.spec.examples.callee import Callee, callee_for
from specloom.spec.examples.collect import find_examples
from specloom.spec.examples.parser import names_from_program, source_of
from specloom.spec.naming import checked_name, guessed_name, signature_in
from specloom.spec.requirement import (
    callee_of,
    cleaned,
    names_called,
    prose_task,
    readable,
    stub_task,
    with_examples,
)
from specloom.spec.stubs import docstrings_in, header_of, is_exception

LABELS = {"fix", "function", "goal", "implement", "note", "task", "todo", "write"}
# A requirement that begins with the name of what it asks for, as "Stack.peek: ..." does.
OPENING = re.compile(r"\W*+(?:(\w++)\.)?(\w++)`?\s*+(?:[(:]|\Z)")
LONGEST_OLD_CODE = 3000
LONGEST_OUTLINED_METHOD = 600
LONGEST_OUTLINE = 60
# A body under one of these is meant to stay empty.
DECLARATIONS = re.compile(r"abstract|overload|Protocol")
CALLING = re.compile(r"(?:property|classmethod|staticmethod|contextmanager)$")


def task_in(
    file_text: str,
    requirement: str,
    typed_examples: Sequence[str],
    imported: Sequence[str] = (),
    name: str = "",
) -> Task:
    """`imported` are the names that the specifying tests take from this file. `name` overrides the guess."""
    module = parse(file_text)
    assert module
    with readable():
        text, called = cleaned(requirement), names_called(typed_examples)
        stub = stub_task(text, called, checked_name(name, method_allowed=True).rpartition(".")[2])
        if name:
            owner, name = _named(module, name)
        else:
            guess = stub.name if stub else guessed_name(text.strip(), called)
            owner, name = _chosen(module, text, guess, "\n".join(typed_examples), imported)
        old, home = find_definition(module, name, owner), find_definition(module, owner, "")
        task = stub if stub and stub.name == name else prose_task(text, name)
        if owner and task is not stub:
            task = replace(
                task, stub=signature_in(text.replace(f"{owner}.{name}", name), name, is_method=True)
            )
        is_declared = old and (is_stub(old) or not task.stub)
        callee = callee_for(name, old, home) if is_declared else callee_of(task, home)
        if task is not stub or owner:
            task = replace(task, examples=tuple(find_examples(text, owner or name, callee=callee)))
        known = tuple(sorted(names_in(file_text)[0] - {"" if owner else name}))
        task = replace(task, owner=owner, known=known)
        if old:
            task = _over(_alone(file_text, old), task, callee)
        if home:
            task = replace(task, surroundings=_class_outline(file_text, home, name))
        return with_examples(task, typed_examples, callee)


def written_task(file_text: str, owner: str, name: str, typed_examples: Sequence[str]) -> Task:
    """For a definition that the file has, with the examples of its docstring."""
    module = module_of(file_text)
    node, home = find_definition(module, name, owner), find_definition(module, owner, "")
    assert node
    callee, known = callee_for(name, node, home), tuple(sorted(names_in(file_text)[0]))
    task = Task(docstrings_in(file_text, node), name=name, owner=owner, known=known)
    with readable():
        written = find_examples(task.requirement, task.top_name, callee=callee)
        task = replace(task, examples=tuple(each for each in written if _is_runnable(each, task)))
        return with_examples(task, typed_examples, callee)


def _is_runnable(example: Example, task: Task) -> bool:
    return _stands_alone(example, task) and task.name in mentioned(module_of(source_of(example)))


def _alone(text: str, node: ast.stmt) -> str:
    """At the left margin. It is cut out first, so that the work doesn't grow with the file."""
    code = "\n".join(text.split("\n")[first_line(node) - 1 : node.end_lineno])
    if not node.col_offset:
        return code
    block = f"if True:\n{code}"
    return shifted_out(block, cast(ast.If, module_of(block).body[0]).body[0])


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


def _named(module: ast.Module, given: str) -> tuple[str, str]:
    owner, _, name = given.rpartition(".")
    if owner and not isinstance(find_definition(module, owner, ""), ast.ClassDef):
        raise InputError(f"The file has no class {owner}. Check the name.")
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    methods = [
        (home.name, name) for home in classes for node in home.body if defines(node, name) and is_stub(node)
    ]
    if owner or not methods or find_definition(module, name, ""):
        return owner, name
    if methods[1:]:
        raise InputError(
            f"Several classes have a stub {name}."
            + advice(" Say which, as in {name}.", name=".".join(methods[0]))
        )
    return methods[0]


def _chosen(
    module: ast.Module, text: str, guess: str, examples: str, imported: Sequence[str]
) -> tuple[str, str]:
    """The class, if it is a method, and the name."""
    opening = OPENING.match(text)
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
    called, words = set(re.findall(r"\b(\w++)\(", examples)), set(re.findall(r"\w+", text))
    named = named or [each for each in stubs if each[1] in called or each[1] == guess]
    if not named and guess:
        return "", guess
    named = named or [each for each in stubs if each[1] in words] or stubs
    named = named or [
        ("", name) for name in imported if name not in {getattr(node, "name", "") for node in module.body}
    ]
    if len(named) == 1:
        return named[0]
    choices = ", ".join(".".join(filter(None, each)) for each in named[:10])
    raise InputError(
        f"It isn't clear what to write{f': {choices}' if choices else ''}."
        + advice(
            ' Begin the requirement with its name, as in "median(xs): ..." or "Stack.peek: ...",'
            " or give {name}."
        )
    )


def _over(old_code: str, task: Task, callee: Callee | None) -> Task:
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
    documented = docstrings_in(old_code, node)
    said = task.requirement if " " in task.requirement.strip() else ""
    written = find_examples(documented, task.owner or task.name, callee=callee)
    found = [each for each in written if _stands_alone(each, task)]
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
    members = [node for node in home.body if isinstance(node, Function | ast.Assign | ast.AnnAssign)]
    for node in [node for node in members if not defines(node, name)][:LONGEST_OUTLINE]:
        code = without_docstrings(ast.unparse(node))
        if isinstance(node, Function) and (node.name != "__init__" or len(code) > LONGEST_OUTLINED_METHOD):
            code = _signature(node)
        lines += [f"    {line}" for line in code[:LONGEST_OUTLINED_METHOD].splitlines() if line]
    return "\n".join(lines[:LONGEST_OUTLINE])


def _signature(node: Function) -> str:
    """With those decorators that change how it is called."""
    marks = [f"@{mark}\n" for mark in map(ast.unparse, node.decorator_list) if CALLING.search(mark)]
    opening = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return f"{''.join(marks)}{opening} {node.name}({ast.unparse(node.args)}){returns}: ..."
