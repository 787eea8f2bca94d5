"""CodeFlowBench: a tree of functions with recorded calls. Repo records Python values, Comp printed text."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from specloom.core.checks import Check, Job, RecordedCall, Stdio
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.python.imports import imports_for, missing_imports
from specloom.python.syntax import parse_expression, undefined_names
from specloom.spec.examples.parser import equality
from specloom.suites.formats.common import classes_under_test
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record

SECONDS = 5.0
TEMPERATURE = 0.6
FORGED_FORMAT = 1
# What the published harness gives a recorded value. Any other name must come from the program.
GRANTED = {"Path", "PosixPath", "collections", "datetime", "itertools", "math", "os", "pathlib", "sys"}
# A recorded default repr, such as <Thing object at 0x7f00>, can't be turned back into a value.
UNREBUILDABLE = re.compile(r"<[\w\s.<>]+at\s0x[0-9a-fA-F]+>")
LONGEST_SHOWN_TEST = 600
CALL_UNLESS_ALREADY_RUN = "import os, sys\nsys.stdout.flush()\nos.fstat(1).st_size or {name}()"
# The published harness prints the result of a function that has no print of its own.
CALL_AND_PRINT = (
    "import dis\nprints = 'print' in dis.Bytecode({name}).dis()\nresult = {name}()\nprints or print(result)"
)


def recognises(record: Record) -> bool:
    return "subproblems" in record


def is_forged(record: Record) -> bool:
    if not isinstance(mark := record.get("forged"), dict):
        return False
    if mark.get("format") != FORGED_FORMAT:
        raise InputError("The suite was forged by a newer specloom. Upgrade to open it.")
    return True


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    parts = record["subproblems"]
    solutions = [part.get("solution") for part in parts]
    reference = "\n".join(solutions) if all(solutions) else ""
    is_repo = (
        all(_is_pair(test["input"]) for part in parts for test in part.get("test_code") or ()) or reference
    )
    # Some records leave out an import that their own solution needs.
    prelude = "\n".join(missing_imports(reference)) if strict else ""
    turns = []
    for part in parts:
        name, last = str(part["name"]), part is parts[-1]
        recorded = [(str(test["input"]), str(test["output"])) for test in part.get("test_code") or ()]
        # A forged contest problem has Repo's helpers under Comp's last turn.
        if is_repo and not (last and recorded and all(given.startswith("[") for given, _ in recorded)):
            tests = _repo_tests(name, recorded, reference, prelude, strict)
        else:
            checks = _final_checks(name, recorded, strict) if last else _helper_checks(name, recorded)
            tests = Job("", checks, seconds=SECONDS)
        uses = tuple(part.get("dependencies") or ())
        shown = None if last or not tests.checks else tests.checks[0]
        task = partial(_task, record["problem-description"], part["statement"], name, uses, shown)
        turns.append(Turn(task, tests, name, uses, part.get("solution")))
    references = (reference,) if reference else ()
    yield Problem(
        str(record["problem-id"]), "tree", tuple(turns), references=references, temperature=TEMPERATURE
    )


def _is_pair(text: object) -> bool:
    return bool(re.fullmatch(r"\(\(.*\), \{.*\}\)", str(text), re.DOTALL))


def _repo_tests(
    name: str, recorded: list[tuple[str, str]], reference: str, prelude: str, strict: bool
) -> Job:
    # The published harness skips these too.
    usable = [
        pair
        for pair in recorded
        if all(parse_expression(text) and not UNREBUILDABLE.search(text) for text in pair)
    ]
    values = "\n".join(text for pair in usable for text in pair)
    names = undefined_names(values)
    known = {each for each in names if imports_for([each], values)}
    return Job(
        "",
        tuple(RecordedCall(name, *pair, "equal-strict" if strict else "equal") for pair in usable),
        entry_points=(name, *([] if strict else sorted(known - GRANTED))),
        classes=classes_under_test(reference, values),
        helpers="\n".join(imports_for(known, values)),
        prelude=prelude,
        seconds=SECONDS,
    )


def _helper_checks(name: str, recorded: list[tuple[str, str]]) -> tuple[Check, ...]:
    return tuple(
        Stdio("", output, "text", f"print({name}{arguments})", as_module=True)
        for arguments, output in recorded
    )


def _final_checks(name: str, recorded: list[tuple[str, str]], strict: bool) -> tuple[Check, ...]:
    pairs = [(_stdin(given), output.replace("\\n", "\n")) for given, output in recorded]
    if strict:
        epilogue = CALL_UNLESS_ALREADY_RUN.format(name=name)
        return tuple(Stdio(given, output.strip("'"), "lines", epilogue) for given, output in pairs)
    epilogue = CALL_AND_PRINT.format(name=name)
    return tuple(
        Stdio(" ".join(given.split()), output, "text", epilogue, forgive_crash=True)
        for given, output in pairs[:1]
    )


def _stdin(given: str) -> str:
    match parse_expression(given):
        case ast.List(elts=[ast.Constant(value=str(text))]):
            return text
    return given.strip("[]'\"").replace("\\n", "\n")


def _task(background: str, statement: str, name: str, uses: tuple[str, ...], shown: Check | None) -> Task:
    example = _example(shown) if shown else None
    examples = (example,) if example and len(example.text) <= LONGEST_SHOWN_TEST else ()
    return Task(statement, name=name, examples=examples, background=background.strip(), uses=uses)


def _example(check: Check) -> Example | None:
    if isinstance(check, Stdio):
        return Example(f"{check.epilogue} shows {check.expected}", check, "suite")
    assert isinstance(check, RecordedCall)
    match parse_expression(check.arguments):
        case ast.Tuple(elts=[ast.Tuple(elts=arguments), ast.Dict(keys=keys, values=values)]):
            keywords = [
                ast.keyword(getattr(key, "value", None), value)
                for key, value in zip(keys, values, strict=True)
            ]
            return equality(
                ast.unparse(ast.Call(ast.Name(check.function), arguments, keywords)), check.expected, "suite"
            )
    return None
