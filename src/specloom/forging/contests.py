"""A contest problem's solutions as material: accepted ones, or else one that the model writes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from specloom.core.checks import Job, Stdio
from specloom.core.ports import Sandbox
from specloom.forging.codeforces import Page
from specloom.forging.material import DroppedError, Material, calls_in
from specloom.forging.scripts import as_functions
from specloom.forging.split import instrumented
from specloom.prompts import render
from specloom.python.syntax import parse
from specloom.runtime.context import Context
from specloom.strategies.built_in import stages_of
from specloom.strategies.shared.running import run_stages
from specloom.suites.formats.apps import SECONDS, program_task
from specloom.suites.problem import Problem, Turn

MOST_SOLUTIONS = 30
MOST_RUNS = 20
LONGEST_RUN = 2000
SEVERAL_ANSWERS = re.compile(
    r"(?i)\b(?:print|output|return) any\b|\bany (?:of them|of those|one) (?:will|is|may)"
    r"|(?:multiple|several) (?:\w+ )?(?:answers|solutions)"
)


def problem_from(page: Page) -> Problem:
    samples = tuple(Stdio(given, wanted, "lines") for given, wanted in page.samples)
    turn = Turn(partial(program_task, page.statement, samples), Job("", samples, seconds=SECONDS))
    return Problem(page.id, "single", (turn,), labels=page.labels)


def materials_of(
    problem: Problem, editorial: str, sandbox: Sandbox, new_context: Callable[[], Context]
) -> Iterator[Material]:
    """Those with the most functions first. Raises `DroppedError` where there is none."""
    task, tests = problem.turns[-1].task(), problem.turns[-1].tests
    if problem.shape != "single" or not tests or any(each.kind == "asserts" for each in tests.checks):
        raise DroppedError("it is not a contest problem")
    if not tests.checks:
        raise DroppedError("it has no tests")
    if SEVERAL_ANSWERS.search(task.requirement):
        raise DroppedError("it has several right answers, and a test can hold only one")
    tests = replace(tests, checks=tests.checks[:MOST_RUNS], stop_at_failure=True)
    accepted = sorted(problem.references, key=lambda each: -each.count("def "))[:MOST_SOLUTIONS]
    found = False
    for solution in accepted:
        if material := _material(problem, solution, tests, sandbox, "an accepted solution"):
            found = True
            yield material
    if not found:
        task = replace(task, background=render("contest", editorial=editorial))
        best = run_stages(stages_of("auto"), task, new_context()).best
        author = "written by the model" + " from the editorial" * bool(editorial)
        if not (
            best and not best.failure and (material := _material(problem, best.code, tests, sandbox, author))
        ):
            raise DroppedError("it has no solution that passes, and the model wrote none")
        yield material


def _material(problem: Problem, solution: str, tests: Job, sandbox: Sandbox, author: str) -> Material | None:
    task = problem.turns[-1].task()
    program, entry = as_functions(solution, task.name) or ("", "")
    if not (program and (tree := parse(program))):
        return None
    runs = [each for each in tests.checks if isinstance(each, Stdio)]
    results = sandbox.run(
        replace(tests, program=instrumented(tree) + f"{entry}()\n" * bool(runs), observe="record")
    )
    if not all(result.passed for result in results):
        return None
    calls = calls_in(line for result in results for line in result.called)
    if runs:
        calls[entry] = [
            (repr([run.stdin]), run.expected) for run in runs if len(run.stdin + run.expected) <= LONGEST_RUN
        ]
    kind = "samples" if len(results) <= len(task.examples) else "tests"
    verification = f"{author}, which passed the problem's {kind} ({len(results)})"
    return Material(
        problem.id, program, entry, calls, verification, task.requirement, bool(runs), labels=problem.labels
    )
