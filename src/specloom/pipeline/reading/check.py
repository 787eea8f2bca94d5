"""Reading a request to check code that exists."""

import os
from dataclasses import replace
from pathlib import Path

from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.reading.answers_file import refuse_unusable_test_file
from specloom.pipeline.request import UserRequest, Work
from specloom.project.layout import root_of
from specloom.project.naming import Named
from specloom.project.placing_tests import usual_tests_for
from specloom.project.workspace import Scope
from specloom.python.syntax import names_defined, parse_or_error
from specloom.spec.requirement import cleaned, names_called, readable, with_examples
from specloom.spec.targets import written_task
from specloom.system.files import content_of
from specloom.system.settings import Settings


def read_check(request: UserRequest, settings: Settings, agrees: Agrees) -> Work:
    """Read a request about one function of a project."""
    target = Named.read(request.target)
    root = root_of(target.path)
    task = written_task(target.file.text, target.owner, target.name, request.examples)
    path = Path(os.path.relpath(target.path, root)).as_posix()
    task = replace(task, properties=tuple(request.properties), path=path)
    scope = Scope("check", target.file)
    if request.like:
        like = Named.read(request.like)
        task = replace(task, reference=like.as_reference_for(target.path, target.owner, target.name))
        scope = replace(scope, reference_file=like.path)

    output = request.output
    if not output:
        label = f"{target.path.stem.strip('_')}_{target.name.strip('_').lower()}"
        tests_path = usual_tests_for(target.path, label, settings.tests_dir, root)
        return Work(task, replace(scope, tests_path=tests_path), "show")
    # This is settled before any question, so that no answer is lost.
    refuse_unusable_test_file(output, root, [target.path], target.name.strip("_"), agrees)
    scope = replace(scope, tests_path=output, saves_tests=True)
    return Work(task, scope, "tests", originals={output.resolve(): content_of(output)})


def read_lone_code(request: UserRequest) -> Work:
    """Read a request to run examples on code that is in no file."""
    with readable():
        code = cleaned(request.code)
        fault = parse_or_error(code)
        if isinstance(fault, SyntaxError):
            raise InputError(f"The code doesn't parse: {fault}.")
        defined = names_defined(code)
        names = [name for name in names_called(request.examples) if name in defined]
        if not names:
            raise InputError("Give at least one example that calls a function or class of the code.")
        examples: list[Example] = []
        for typed in request.examples:
            name = next((name for name in names_called([typed]) if name in defined), names[0])
            examples += with_examples(Task("", name=name, preamble=code), [typed]).examples
    return Work(Task("", name=names[0], examples=tuple(examples)), Scope("check"), "show")
