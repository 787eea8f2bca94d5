"""Compare `specloom check --like` with CrossHair's `diffbehavior`, on wrong and right programs for MBPP.

python benchmarks/like.py FOLDER [CROSSHAIR] [--set trial|tuning] [--only NAME...]

CROSSHAIR is the `crosshair` in the bin folder of an environment with crosshair-tool. It runs the programs
unconfined. Without it, only specloom is run. With it, the exit status is 0 if specloom finds at least as
many wrong programs and accuses no more right ones. The programs are written once, to FOLDER/SET/NAME. Delete
FOLDER to write them again.

No model wrote the programs, and neither tool had a say in their labels. The problems are those of MBPP+ from
id 511 on whose arguments have plain types and whose results hold no float. Every fourth is in the tuning set.
The reference is MBPP+'s solution. The programs, in the order of their ids, are:

right    MBPP's own solution, where it is other code and gives MBPP+'s result on all of MBPP+'s inputs.
wrong    MBPP's own solution, where it passes MBPP's first assert and fails on one of those inputs.
mutant   To fill the quota of wrong programs: the reference with one operator or number changed, where that
         passes the first assert and fails on one of those inputs. Each problem gives the one that fails on
         the fewest, and then the next.

Both functions are annotated with the types of the arguments in MBPP's asserts, and only inputs of those
types count for a label. Neither tool gets an example or a docstring. CrossHair gets 10 s of CPU time, and
compares exceptions by their type, as specloom does. A right program may differ from its reference on input
that MBPP+ doesn't allow. That counts as a false alarm for either tool, and the input is printed.
"""

import argparse
import ast
import gzip
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from trials import read_result, run_measured, run_without_model, shorten

from specloom.core.checks import Job, Statements
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.worker import Setup
from specloom.suites import catalogue

FIRST_TUNING_ID = 511
# How many wrong programs each set has, and how many right ones.
QUOTAS = {"trial": (40, 20), "tuning": (12, 6)}
CROSSHAIR_OPTIONS = ("--per_condition_timeout=10", "--exception_equivalence=SAME_TYPE")
# CrossHair looks at its clock only between steps, and one step can take for ever.
CROSSHAIR_DEADLINE = "60"
SLIPS = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.GtE,
    ast.NotEq: ast.Gt,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
ROW = "{:<14} {:<10} {:<8} {:>6}  {}"


@dataclass(frozen=True)
class Problem:
    id: int
    function: str
    reference: str
    original: str
    first_assert: str
    # MBPP+'s inputs that fit the annotations, each as an assert.
    further_asserts: list[str]


@dataclass(frozen=True)
class Answer:
    """What one tool said of one program."""

    # `differs`, `agrees` or `stopped`.
    outcome: str
    detail: str
    cpu_seconds: float


def infer_annotation(values):
    """Return the annotation that all the values fit, or raise ValueError if they have no one plain type."""
    (kind,) = {type(value) for value in values}
    if kind in (int, float, bool, str):
        return kind.__name__
    items = [item for value in values for item in value] if kind in (list, set, tuple, dict) else []
    if kind is dict:
        contents = [content for value in values for content in value.values()]
        return f"dict[{infer_annotation(items)}, {infer_annotation(contents)}]"
    if kind is tuple and len({type(item) for item in items}) > 1:
        return f"tuple[{', '.join(map(infer_annotation, zip(*values, strict=True)))}]"
    return f"{kind.__name__}[{infer_annotation(items)}{', ...' if kind is tuple else ''}]"


def infer_annotations(calls):
    return [infer_annotation(values) for values in zip(*calls, strict=True)]


def holds_float(value):
    return any(isinstance(getattr(node, "value", None), float) for node in ast.walk(ast.parse(repr(value))))


def read_problem(row, original):
    """Return a problem of MBPP+, or raise ValueError if it is of no use here."""
    tables = {}
    for statement in ast.parse(row["test"]).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="inputs" | "results" as name)], value=value):
                tables[name] = ast.literal_eval(value)
    calls = []
    for line in original["test_list"]:
        match ast.parse(line).body:
            case [ast.Assert(test=ast.Compare(left=ast.Call(func=ast.Name(id=function), args=arguments)))]:
                calls.append([ast.literal_eval(argument) for argument in arguments])
            case _:
                raise ValueError("An assert doesn't compare a plain call.")
    if "results" not in tables or holds_float(tables["results"]):
        raise ValueError("The results can't be compared exactly.")
    annotations, further_asserts = infer_annotations(calls), []
    for arguments, result in zip(tables["inputs"], tables["results"], strict=True):
        try:
            fits = infer_annotations([*calls, arguments]) == annotations
        except ValueError:
            fits = False
        if fits:
            further_asserts.append(f"assert {function}(*{arguments!r}) == {result!r}")
    reference, solution = (annotate(source["code"], function, annotations) for source in (row, original))
    first_assert = original["test_list"][0]
    return Problem(original["task_id"], function, reference, solution, first_assert, further_asserts)


def annotate(code, name, annotations):
    """Return the code with the function's parameters annotated, and without its docstring."""
    tree = ast.parse(code)
    (function,) = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name)
    for parameter, annotation in zip(function.args.args, annotations, strict=True):
        parameter.annotation = ast.parse(annotation, mode="eval").body
    if ast.get_docstring(function):
        del function.body[0]
    return ast.unparse(tree) + "\n"


def rename_parameters(code, problem):
    """Return the code with the reference's names for the function's parameters, or None if they clash.

    CrossHair passes arguments by name, and a tool may take another name for a difference in itself.
    """
    tree, reference = ast.parse(code), ast.parse(problem.reference)
    function, model = (find_function(module, problem.function) for module in (tree, reference))
    names = {old.arg: new.arg for old, new in zip(function.args.args, model.args.args, strict=True)}
    for node in ast.walk(function):
        field = "arg" if isinstance(node, ast.arg) else "id"
        name = getattr(node, field, None)
        if name in names:
            setattr(node, field, names[name])
        elif name in names.values():
            return None
    return ast.unparse(tree) + "\n"


def find_function(tree, name):
    return next(node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name)


def read_problems():
    originals = {}
    for line in catalogue.fetch("mbpp", lambda *progress: None).read_text().splitlines():
        row = json.loads(line)
        originals[row["task_id"]] = row
    problems = []
    with gzip.open(catalogue.fetch("mbpp+", lambda *progress: None), "rt") as lines:
        for row in map(json.loads, lines):
            if int(row["task_id"]) >= FIRST_TUNING_ID:
                try:
                    problems.append(read_problem(row, originals[int(row["task_id"])]))
                except ValueError:
                    continue
    return sorted(problems, key=lambda problem: problem.id)


def list_mutants(code):
    """Return the copies of the code that have one operator or whole number changed."""
    tree, mutants = ast.parse(code), []

    def try_out(node, field, value):
        before = getattr(node, field)
        setattr(node, field, value)
        mutants.append(ast.unparse(tree) + "\n")
        setattr(node, field, before)

    for node in ast.walk(tree):
        match node:
            case ast.Compare(ops=[operator, *others]) if type(operator) in SLIPS:
                try_out(node, "ops", [SLIPS[type(operator)](), *others])
            case ast.BinOp(op=operator) | ast.BoolOp(op=operator) if type(operator) in SLIPS:
                try_out(node, "op", SLIPS[type(operator)]())
            case ast.Constant(value=number) if type(number) is int:
                try_out(node, "value", number + 1)
                try_out(node, "value", number - 1)
    return mutants


def list_failures(code, problem, sandbox):
    """Return the further asserts that the code fails, or None if it fails the first, or is slow."""
    if not sandbox.run(Job(code, (Statements(problem.first_assert),), seconds=0.5))[0].passed:
        return None
    # A program that hangs gets no label, so this first run need only end.
    attempts = [f"try: {line}\nexcept Exception: pass" for line in problem.further_asserts]
    if not sandbox.run(Job(code, (Statements("\n".join(attempts)),), seconds=1))[0].passed:
        return None
    results = sandbox.run(Job(code, tuple(map(Statements, problem.further_asserts)), seconds=2))
    return [line for line, result in zip(problem.further_asserts, results, strict=True) if not result.passed]


def rank_mutants(problem, sandbox):
    """Return the wrong mutants with their failures, the fewest first. No two fail on the same inputs."""
    wrong = {}
    for mutant in list_mutants(problem.reference):
        failures = list_failures(mutant, problem, sandbox)
        if failures:
            wrong.setdefault(tuple(failures), mutant)
    return [(wrong[failures], failures) for failures in sorted(wrong, key=len)]


def write_program(folder, problem, kind, code, failures):
    root = folder / f"{problem.id}-{kind}"
    root.mkdir(parents=True)
    (root / "program.py").write_text(code)
    (root / "reference.py").write_text(problem.reference)
    facts = {"function": problem.function, "fails": min(failures, key=len, default=None)}
    (root / "facts.json").write_text(json.dumps(facts) + "\n")


def write_set(folder, problems, quotas, sandbox):
    wrong_wanted, right_wanted = quotas
    mutants = []
    for problem in problems:
        code = rename_parameters(problem.original, problem)
        failures = list_failures(code, problem, sandbox) if code and code != problem.reference else None
        if failures and wrong_wanted:
            write_program(folder, problem, "wrong", code, failures)
            wrong_wanted -= 1
        if failures == [] and right_wanted:
            write_program(folder, problem, "right", code, failures)
            right_wanted -= 1
        for rank, (mutant, failures) in enumerate(rank_mutants(problem, sandbox), start=1):
            mutants.append((rank, problem, mutant, failures))
    mutants.sort(key=lambda row: row[0])
    for rank, problem, mutant, failures in mutants[:wrong_wanted]:
        write_program(folder, problem, f"mutant{rank}", mutant, failures)


def write_programs(folder):
    """Write both sets. The folder appears only when they are whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with SandboxPool(Setup(sys.executable)) as sandbox, tempfile.TemporaryDirectory() as scratch:
        problems = []
        for problem in read_problems():
            if list_failures(problem.reference, problem, sandbox) == []:
                problems.append(problem)
        tuning = problems[3::4]
        trial = [problem for problem in problems if problem not in tuning]
        write_set(Path(scratch, "tuning"), tuning, QUOTAS["tuning"], sandbox)
        write_set(Path(scratch, "trial"), trial, QUOTAS["trial"], sandbox)
        shutil.copytree(scratch, folder)


def ask_specloom(root, function):
    targets = (f"program.py::{function}", "--like", f"reference.py::{function}")
    done = run_without_model(root, "check", *targets, "--yes")
    result = read_result(done)
    if result["status"].startswith("exit"):
        return Answer("stopped", result["reason"], done.cpu_seconds)
    for example in result["examples"]["results"]:
        if example["origin"] == "reference" and example["passed"] is False and result["counterexample"]:
            return Answer("differs", example["detail"], done.cpu_seconds)
    return Answer("agrees", f"{result['status']}: {result['reason']}", done.cpu_seconds)


def ask_crosshair(root, function, crosshair):
    command = ["timeout", "--signal=KILL", CROSSHAIR_DEADLINE, crosshair, "diffbehavior", *CROSSHAIR_OPTIONS]
    command += [f"reference.{function}", f"program.{function}"]
    # Unbuffered, so that what it found before the deadline counts.
    done = run_measured(command, root, os.environ | {"PYTHONUNBUFFERED": "1"})
    if "Given: " in done.stdout:
        return Answer("differs", done.stdout.split("Given: ")[1], done.cpu_seconds)
    return Answer("stopped" if done.status else "agrees", done.stdout + done.stderr, done.cpu_seconds)


def try_program(program, crosshair):
    """Return each tool's answer. Each works on a fresh copy, which lacks the facts."""
    function = json.loads((program / "facts.json").read_text())["function"]
    answers = {}
    for tool in ("specloom", "CrossHair") if crosshair else ("specloom",):
        with tempfile.TemporaryDirectory() as root:
            shutil.copy(program / "program.py", root)
            shutil.copy(program / "reference.py", root)
            if tool == "specloom":
                answer = ask_specloom(root, function)
            else:
                answer = ask_crosshair(root, function, crosshair)
        seconds, detail = f"{answer.cpu_seconds:.1f}", shorten(answer.detail, 160)
        print(ROW.format(program.name, tool, answer.outcome, seconds, detail), flush=True)
        answers[tool] = answer
    return answers


def sum_up(tool, answers):
    """Print a tool's totals, and return the wrong programs that it found and the right ones it accused."""
    right = {name for name in answers if name.endswith("right")}
    accused = {name for name in answers if answers[name][tool].outcome == "differs"}
    stopped = sum(answer[tool].outcome == "stopped" for answer in answers.values())
    seconds = sum(answer[tool].cpu_seconds for answer in answers.values())
    print(
        f"{tool} finds {len(accused - right)} of {len(answers) - len(right)} wrong programs, and accuses"
        f" {len(accused & right)} of {len(right)} right ones, in {seconds:.0f} s of CPU. {stopped} stopped."
    )
    return accused - right, accused & right


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("crosshair", type=Path, nargs="?")
    parser.add_argument("--set", choices=list(QUOTAS), default="tuning")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="programs of that set, as in 556-wrong")
    arguments = parser.parse_args()
    if arguments.crosshair and not arguments.crosshair.is_file():
        parser.error(
            f"{arguments.crosshair} is not a file. Give the crosshair in an environment's bin folder"
        )
    return arguments


def main():
    arguments = parse_arguments()
    if not arguments.folder.exists():
        write_programs(arguments.folder)
    folder = arguments.folder / arguments.set
    programs = [folder / name for name in arguments.only] if arguments.only else sorted(folder.glob("*"))
    if not programs or not all((program / "facts.json").exists() for program in programs):
        sys.exit(f"{folder} lacks those programs. Name some that it holds, or give a new FOLDER.")
    crosshair = arguments.crosshair and arguments.crosshair.absolute()
    print(ROW.format("program", "tool", "outcome", "CPU s", "detail"), flush=True)
    answers = {program.name: try_program(program, crosshair) for program in programs}
    found, false_alarms = sum_up("specloom", answers)
    if not crosshair:
        return 0
    peer_found, peer_false_alarms = sum_up("CrossHair", answers)
    for name in sorted(peer_found - found):
        print(f"Only CrossHair finds {name}: {shorten(answers[name]['CrossHair'].detail, 400)}")
    return int(len(found) < len(peer_found) or len(false_alarms) > len(peer_false_alarms))


if __name__ == "__main__":
    sys.exit(main())
