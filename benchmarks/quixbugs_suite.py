"""Writes QuixBugs as a suite for `bench`, worded as `examples/repair_rows.py` words its planted bugs.

python benchmarks/quixbugs_suite.py QUIXBUGS SUITE.jsonl

`specloom bench SUITE.jsonl --strategy direct` then measures repair in one try. The suite has the 31 programs
whose cases are in JSON. The 9 on graphs have only pytest files, and are left out.
"""

import argparse
import ast
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

import repair_rows

# Some of these bugs are endless loops.
FAILURES = (*repair_rows.FAILURES, "timeout", "memory")


def read_program(path: Path) -> tuple[str, str]:
    """Give a file's function, laid out as the planted bugs are, and the description that follows it."""
    code, description = [], ""
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        match statement:
            case ast.Expr(value=ast.Constant(value=str(text))):
                description = text
            case _:
                code.append(ast.unparse(statement))
    definition = repair_rows.parse_function("\n".join(code))
    if definition is None:
        raise SystemExit(f"{path} is not one function.")
    # Its examples are left out, since some are among the tests.
    return ast.unparse(definition), re.split(r"(?m)^\s*(?:Examples?:|>>>)", description)[0]


def write_assert(name: str, arguments: list[object], expected: object) -> str:
    """Write one case as an assert, which compares as the program's own pytest file does."""
    call = f"{name}({', '.join(map(repr, arguments))})"
    if name == "sqrt":
        return f"assert abs({call} - {expected!r}) <= {arguments[-1]!r}"
    if name in ("flatten", "kheapsort"):
        call = f"list({call})"
    if name == "hanoi":
        expected = [tuple(move) for move in expected]
    return f"assert {call} == {expected!r}"


def pose_program(source: Path, name: str) -> repair_rows.Record:
    """Make the problem of repairing one program, without the cases that its correction is too slow for."""
    faulty, description = read_program(source / f"python_programs/{name}.py")
    corrected, _ = read_program(source / f"correct_python_programs/{name}.py")
    lines = (source / f"json_testcases/{name}.json").read_text(encoding="utf-8").splitlines()
    tests = tuple(write_assert(name, *json.loads(line)) for line in lines)
    function = repair_rows.Function(name, name, description, corrected, tests)
    with repair_rows.open_grader([function]) as grader:
        outcomes = dict(repair_rows.run_tests(grader, function, corrected))
        failing_test = repair_rows.find_failing_test(grader, function, faulty, FAILURES)
    if failing_test is None or outcomes[failing_test] != "passed":
        raise SystemExit(f"No case tells {name} from its correction.")
    for test, outcome in outcomes.items():
        if outcome != "passed":
            print(f"{name}: left out a case, on which the correction's outcome is {outcome}: {test[:60]}")
    passed = tuple(test for test in tests if outcomes[test] == "passed")
    return repair_rows.pose_repair(f"QuixBugs/{name}", replace(function, tests=passed), faulty, failing_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("suite", type=Path)
    arguments = parser.parse_args()
    names = sorted(path.stem for path in arguments.source.glob("json_testcases/*.json"))
    if not names:
        parser.error(f"{arguments.source} has no json_testcases. Give a checkout of jkoppel/QuixBugs")
    repair_rows.write_records(arguments.suite, [pose_program(arguments.source, name) for name in names])
    print(f"{arguments.suite}: {len(names)} programs")


if __name__ == "__main__":
    main()
