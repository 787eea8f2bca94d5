"""CodeFlowBench: a tree of functions with recorded calls. Repo records Python values, Comp printed text."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from specloom.core.checks import Check, Job, RecordedCall, Stdio
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.python.imports import imports_for, missing_imports
from specloom.python.syntax import module_of, parse_expression, undefined_names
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


def recognises(record: Record) -> bool:
    return "subproblems" in record


def is_forged(record: Record) -> bool:
    if not (recognises(record) and isinstance(mark := record.get("forged"), dict)):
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
        tests_for = None
        # A forged contest problem has Repo's helpers under Comp's last turn.
        if is_repo and not (last and recorded and all(given.startswith("[") for given, _ in recorded)):
            tests = _repo_tests(name, recorded, reference, prelude, strict)
        elif not last:
            tests = Job("", _helper_checks(name, recorded), seconds=SECONDS)
        elif strict:
            tests = Job("", _strict_final_checks(name, recorded), seconds=SECONDS)
        else:
            tests_for = partial(_official_final_tests, name, recorded[:1])
            tests = tests_for("")
        uses = tuple(part.get("dependencies") or ())
        shown = None if last or not tests.checks else tests.checks[0]
        task = partial(_task, record["problem-description"], part["statement"], name, uses, shown)
        turns.append(Turn(task, tests, name, uses, part.get("solution"), tests_for))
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


def _strict_final_checks(name: str, recorded: list[tuple[str, str]]) -> tuple[Check, ...]:
    epilogue = CALL_UNLESS_ALREADY_RUN.format(name=name)
    return tuple(
        Stdio(_stdin(given), _stdout(output).strip("'"), "lines", epilogue) for given, output in recorded
    )


def _official_final_tests(name: str, recorded: list[tuple[str, str]], code: str) -> Job:
    """Build the last turn's tests as the published harness runs them on `code`.

    It imports `sys` for the code and calls the function. It prints the result too, unless the code has a
    print anywhere in it. In turns, that code is the last turn's alone.
    """
    epilogue = f"{name}()" if _writes_output(code) else f"print({name}())"
    checks = tuple(
        Stdio(" ".join(_stdin(given).split()), _stdout(output), "text", epilogue, forgive_crash=True)
        for given, output in recorded
    )
    return Job("", checks, prelude="import sys", seconds=SECONDS)


def _writes_output(code: str) -> bool:
    """Whether the code has a call of `print`, `sys.stdout.write` or `stdout.write`, run or not."""
    for node in ast.walk(module_of(code)):
        match node:
            case ast.Call(func=ast.Name(id="print")):
                return True
            case ast.Call(func=ast.Attribute(value=stream, attr="write")):
                match stream:
                    case ast.Name(id="stdout") | ast.Attribute(value=ast.Name(id="sys"), attr="stdout"):
                        return True
    return False


def _stdout(output: str) -> str:
    return output.replace("\\n", "\n")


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
