"""Plants bugs in MBPP's tuning references, to teach a model to repair code and to measure whether it learnt.

It writes two files in FOLDER. `rows.jsonl` is for `specloom train`. `held-out.jsonl` is a suite for
`specloom bench`, with one bug in each of some functions that no row holds or resembles.
"""

import argparse
import ast
import itertools
import json
import random
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from planted_bugs import plant_bugs

import specloom

# MBPP's test problems are read only to leave out their copies among the tuning problems.
TUNING_IDS, TEST_IDS = range(511, 975), range(11, 511)
# In characters. Training takes time for each token.
LONGEST_CODE, LONGEST_EXAMPLE = 600, 250
# Two functions are near-duplicates if this share of their code matches, or of their statements.
SIMILAR = 0.85
# Not `timeout`, which a harmless change could also cause on a busy machine.
FAILURES = ("wrong", "raised")

# One line of a JSON Lines file.
Record = dict[str, Any]


@dataclass(frozen=True)
class Function:
    """A right function, what it is meant to do, and the asserts that test it."""

    id: str
    name: str
    statement: str
    code: str
    tests: tuple[str, ...]


def read_functions(mbpp: Path, ids: range) -> list[Function]:
    """Read the problems with these ids whose reference is one short function."""
    functions = []
    for line in mbpp.read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        if record["task_id"] not in ids or record["test_setup_code"]:
            continue
        definition = parse_function(record["code"])
        if definition is None:
            continue
        code = ast.unparse(definition)
        tests = tuple(ast.unparse(ast.parse(test)) for test in record["test_list"])
        if len(code) <= LONGEST_CODE:
            functions.append(Function(str(record["task_id"]), definition.name, record["text"], code, tests))
    return functions


def parse_function(program: str) -> ast.FunctionDef | None:
    """Give a program's one function, with the imports moved into it, or None if it holds anything else.

    `bench` starts the model's reply at `def`, so there is no room for imports above that.
    """
    imports, others = [], []
    for statement in ast.parse(program).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports.append(statement)
        else:
            others.append(statement)
    match others:
        case [ast.FunctionDef() as definition]:
            definition.body = [*imports, *definition.body]
            return definition
    return None


@contextmanager
def open_grader(functions: Iterable[Function]) -> Iterator[specloom.Grader]:
    """Open a grader in which each test is a problem of its own, so that it can say which tests fail."""
    problems = []
    for function in functions:
        for number, test in enumerate(function.tests):
            prompt = f"Write `{function.name}`."
            problems.append({"id": f"{function.id}/{number}", "prompt": prompt, "tests": [test]})
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "tests.jsonl")
        write_records(suite, problems)
        with specloom.Grader(suite, timeout=1, workers=1) as grader:
            yield grader


def run_tests(grader: specloom.Grader, function: Function, code: str) -> Iterator[tuple[str, str]]:
    """Run `code` in the sandbox on the function's tests, shortest first. Give each test and its outcome."""
    for test in sorted(function.tests, key=len):
        yield test, grader.score(f"{function.id}/{function.tests.index(test)}", code).outcome


def find_failing_test(
    grader: specloom.Grader, function: Function, code: str, failures: Collection[str] = FAILURES
) -> str | None:
    """Give the shortest test that `code` doesn't pass, if its outcome is one of `failures`."""
    for test, outcome in run_tests(grader, function, code):
        if outcome != "passed":
            return test if outcome in failures else None
    return None


def pose_repair(problem_id: str, function: Function, faulty_code: str, failing_test: str) -> Record:
    """Word the request to repair a function, as a problem of a suite.

    The model sees the prompt, and below it the example. It never sees the tests or the reference.
    """
    prompt = (
        f"{function.statement.strip()}\n\n"
        f"This code has one small bug, and fails the example below. Fix the bug.\n"
        f"```python\n{faulty_code}\n```"
    )
    return {
        "id": problem_id,
        "prompt": prompt,
        "examples": [failing_test],
        "tests": list(function.tests),
        "reference": function.code,
    }


def plant_problems(grader: specloom.Grader, function: Function, seed: int) -> Iterator[Record]:
    """Give a problem for each bug that fails a test. There is none unless the reference passes them all."""
    if any(outcome != "passed" for _, outcome in run_tests(grader, function, function.code)):
        return
    chance = random.Random(f"{seed}/{function.id}")
    for number, bug in enumerate(plant_bugs(function.code, chance)):
        test = find_failing_test(grader, function, bug.code)
        if test and len(test) <= LONGEST_EXAMPLE:
            yield pose_repair(f"{function.id}/{bug.kind}-{number}", function, bug.code, test)


def list_code_tokens(function: Function) -> list[str]:
    """Split a function's code into tokens, with one token for all the names that its author chose."""
    chosen = {function.name}
    for node in ast.walk(ast.parse(function.code)):
        if isinstance(node, ast.arg):
            chosen.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            chosen.add(node.id)
    return ["NAME" if token in chosen else token for token in re.findall(r"\w+|\S", function.code)]


def list_statement_words(function: Function) -> list[str]:
    """Split a function's statement into words, without those that most statements have."""
    common = {"write", "python", "function", "to", "a", "an", "the", "of", "given"}
    return [word for word in re.findall(r"\w+", function.statement.lower()) if word not in common]


def drop_copies(functions: list[Function], originals: list[Function]) -> list[Function]:
    """Leave out the functions that have the statement of an original, or its code under other names."""
    statements = [list_statement_words(original) for original in originals]
    codes = [list_code_tokens(original) for original in originals]
    return [
        function
        for function in functions
        if list_statement_words(function) not in statements and list_code_tokens(function) not in codes
    ]


def are_similar(first: list[str], second: list[str]) -> bool:
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    # The quick ratio is an upper bound, and rules out most pairs.
    return matcher.quick_ratio() >= SIMILAR and matcher.ratio() >= SIMILAR


def find_unique(functions: list[Function]) -> list[Function]:
    """Give the functions that resemble no other one: in name, in code or in statement."""
    tokens = {function: list_code_tokens(function) for function in functions}
    words = {function: list_statement_words(function) for function in functions}
    duplicates = set()
    for first, second in itertools.combinations(functions, 2):
        if (
            first.name.lower() == second.name.lower()
            or are_similar(tokens[first], tokens[second])
            or are_similar(words[first], words[second])
        ):
            duplicates.update((first, second))
    return [function for function in functions if function not in duplicates]


def hold_out(
    grader: specloom.Grader, functions: list[Function], count: int, seed: int
) -> dict[Function, Record]:
    """Choose up to `count` functions to measure on, and one problem for each.

    Only unique functions are chosen, so none has a near-duplicate in training, and the problems are
    independent, as the interval of `compare` assumes.
    """
    candidates = find_unique(functions)
    random.Random(seed).shuffle(candidates)
    chosen: dict[Function, Record] = {}
    for function in candidates:
        if len(chosen) == count:
            break
        problem = next(plant_problems(grader, function, seed), None)
        if problem:
            chosen[function] = problem
    return chosen


def take_in_turn(sources: list[Iterator[Record]]) -> Iterator[Record]:
    """Take one problem from each source, then a second from each, and so on until all have run out."""
    while sources:
        unfinished = []
        for source in sources:
            problem = next(source, None)
            if problem:
                unfinished.append(source)
                yield problem
        sources = unfinished


class Teacher:
    """A model that answers each problem with its reference, and keeps each exchange as a row to train on."""

    # As the embedded engine describes itself, so that `bench` asks both in the same way.
    info = specloom.ModelInfo("references", continues_reply=True, local=True)

    def __init__(self, problems: list[Record]) -> None:
        self.problems = problems
        self.rows: dict[str, Record] = {}

    def complete(self, request: specloom.Request) -> specloom.Reply:
        asked = request.messages[-1].content
        problem = next(problem for problem in self.problems if problem["prompt"] in asked)
        # The prefix has opened a block of code, and holds the signature and a docstring.
        body = problem["reference"].partition("\n")[2]
        reply = f"\n{body}\n```"
        self.rows[problem["id"]] = {
            "prompt": [{"role": message.role, "content": message.content} for message in request.messages],
            "completion": [{"role": "assistant", "content": request.prefix + reply}],
            # `train` holds out the rows of one `problem` together, so its loss is on unseen functions too.
            "source": {"format": 1, "origin": "planted bugs", "problem": problem["id"].partition("/")[0]},
        }
        return specloom.Reply(reply)


def record_rows(problems: list[Record]) -> list[Record]:
    """Run `bench` on the problems with the teacher, and give its exchanges as rows.

    A row then has the very prompt and prefill that a model is measured with. `export` would move the
    prefill into the prompt.
    """
    teacher = Teacher(problems)
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "training.jsonl")
        write_records(suite, problems)
        result = specloom.bench(
            suite, model=teacher, strategy="direct", run_dir=Path(folder, "run"), no_cache=True, workers=1
        )
    if result.passed != len(problems):
        raise SystemExit(f"Only {result.passed} of {len(problems)} references passed as replies.")
    return [teacher.rows[problem["id"]] for problem in problems]


def write_records(path: Path, records: Iterable[Record]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mbpp", type=Path, help="MBPP's file, mbpp.jsonl")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write")
    parser.add_argument("--rows", type=int, default=1300, help="rows to train on (default: %(default)s)")
    parser.add_argument("--held-out", type=int, default=150, help="bugs to measure on (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the split and the bugs")
    arguments = parser.parse_args()
    if not arguments.mbpp.is_file():
        parser.error(f"{arguments.mbpp} is not a file")
    if min(arguments.rows, arguments.held_out) < 1:
        parser.error("--rows and --held-out must be at least 1")

    functions = read_functions(arguments.mbpp, TUNING_IDS)
    functions = drop_copies(functions, read_functions(arguments.mbpp, TEST_IDS))
    with open_grader(functions) as grader:
        held_out = hold_out(grader, functions, arguments.held_out, arguments.seed)
        if len(held_out) < arguments.held_out:
            raise SystemExit(f"Only {len(held_out)} functions can be held out. Lower --held-out.")
        others = [function for function in functions if function not in held_out]
        sources = [plant_problems(grader, function, arguments.seed) for function in others]
        problems = list(itertools.islice(take_in_turn(sources), arguments.rows))
    if not problems:
        raise SystemExit("No function is left to train on. Lower --held-out.")
    rows = record_rows(problems)

    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_records(arguments.folder / "rows.jsonl", rows)
    write_records(arguments.folder / "held-out.jsonl", held_out.values())
    trained_on = {row["source"]["problem"] for row in rows}
    print(f"rows.jsonl: {len(rows)} bugs in {len(trained_on)} functions")
    print(f"held-out.jsonl: {len(held_out)} bugs, each in another function")


if __name__ == "__main__":
    main()
