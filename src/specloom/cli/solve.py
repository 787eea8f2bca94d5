"""`specloom solve`: its arguments and its output."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specloom.cli.display import Activity, counted, say, show_code, show_json, show_rows
from specloom.cli.flags import JsonFlag, ModelFlags, SandboxFlags, StrategyFlags, settings_from
from specloom.cli.person import TerminalUser
from specloom.core.errors import InputError
from specloom.core.events import Asked, Cancelled, Event, Noted, Ran
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.method import Method
from specloom.runtime.users import AbsentUser
from specloom.solving.request import SolveRequest, read_requirement
from specloom.solving.solve import Callbacks, run_solve
from specloom.spec.requirement import MAX_REQUIREMENT_BYTES
from specloom.system.files import decode

STYLES = {"verified": "bold green", "unverified": "bold yellow", "failed": "bold red"}
ORIGINS = {
    "argument": "given with -e",
    "requirement": "in the requirement",
    "assert": "in your file",
    "answer": "your answer",
    "tests": "from --tests",
}


def solve(
    requirement: Annotated[
        str,
        Parameter(
            allow_leading_hyphen=True,
            help="The requirement as text, or a text, Markdown or Python stub file, or - for stdin.",
        ),
    ],
    /,
    *,
    example: Annotated[
        tuple[str, ...],
        Parameter(
            alias="-e",
            help="f(1) == 2, f(1) -> 2, f(-1) raises ValueError, or a doctest.",
        ),
    ] = (),
    output: Annotated[
        Path | None, Parameter(alias="-o", help="Write the code here, and a pytest file.")
    ] = None,
    into: Annotated[
        Path | None, Parameter(help="Add the code to this file of a project, or fill its stub in.")
    ] = None,
    name: Annotated[
        str, Parameter(help="The function, class or Class.method to write, where the guess is wrong.")
    ] = "",
    tests: Annotated[Path | None, Parameter(help="A pytest file that specifies the code.")] = None,
    allow_failing: Annotated[
        bool,
        Parameter(
            help="Ignore tests that already fail, even if they call the new code. Not those of --tests."
        ),
    ] = False,
    yes: Annotated[bool, Parameter(help="Ask nothing.")] = False,
    force: Annotated[
        bool, Parameter(help="Replace what exists, and write unverified code --into a file.")
    ] = False,
    json: JsonFlag = False,
    models: ModelFlags = None,
    strategies: StrategyFlags = None,
    sandboxes: SandboxFlags = None,
) -> int:
    settings = settings_from(models, strategies, sandboxes)
    request = SolveRequest(
        _requirement_text(requirement, output), example, tests, output, into, allow_failing, name=name
    )
    with Activity() as activity:
        person = TerminalUser(activity) if sys.stdin and sys.stdin.isatty() and not yes else None
        callbacks = Callbacks(
            user=person or AbsentUser(),
            agrees=lambda question, diff: force or bool(person and person.agrees(question, diff)),
            progress=activity,
            on_start=lambda *setting: _introduce(activity, *setting),
            on_event=lambda event: _narrate(activity, event),
        )
        solution = run_solve(request, settings, callbacks)
    if json:
        show_json(solution.to_json())
    elif solution.diff:
        if not (person and person.has_seen_diff):
            show_code(solution.diff, stderr=False, language="diff")
    elif solution.code and not solution.files:
        show_code(solution.code, stderr=solution.status == "failed")
    _show_verdict(solution)
    return 0 if solution.status == "verified" else 1


def _requirement_text(argument: str, output: Path | None) -> str:
    if argument == "-":
        return decode(sys.stdin.buffer.read(4 * MAX_REQUIREMENT_BYTES), "stdin")
    if re.fullmatch(r"--?[\w-]+", argument):
        raise InputError(f"Unknown option {argument}. See --help.")
    # A mistyped path must not be taken for a very short requirement.
    is_name = argument.isidentifier() and os.path.isdir(argument)
    if (os.path.exists(argument) and not is_name) or re.fullmatch(
        r"[^\s()]+\.(py|pyi|md|markdown|txt|rst)", argument, re.IGNORECASE
    ):
        return read_requirement(Path(argument), output)
    return argument


def _introduce(activity: Activity, task: Task, method: Method, isolation: str) -> None:
    info = method.model.info
    activity.say(f"Model: {info.name}" + (f" ({info.reason})" if info.reason else ""), "dim")
    if engine := method.engine:
        activity.say(f"Engine: {engine}", "dim")
    activity.say(f"Sandbox: {isolation}", "dim")
    target = (
        next((line for line in task.stub.split("\n") if line[:1] != "@"), "")
        .removeprefix("def ")
        .rstrip(":(")
        or task.name
        or "a function"
    )
    activity.say(f"Writing {target}, with {counted(len(task.examples), 'example')} to pass", "dim")


def _narrate(activity: Activity, event: Event) -> None:
    match event:
        case Asked(purpose=purpose, reply=reply):
            took = "from the cache" if reply.cached else f"in {reply.seconds:.1f} s"
            cut = ", cut off" if reply.truncated else ""
            activity.say(f"  {purpose}: {counted(reply.completion_tokens, 'token')} {took}{cut}")
        case Ran(results=results, purpose="check"):
            failure = next((result for result in results if not result.passed), None)
            score = f"  check: {sum(result.passed for result in results)} of {len(results)} passed"
            activity.say(f"{score}; {failure.detail.partition(chr(10))[0][:160]}" if failure else score)
        case Ran(results=[result], purpose="load"):
            activity.say(f"  check: {'it loads' if result.passed else result.detail[:160]}")
        case Ran(results=[result], purpose="final"):
            activity.say(f"  final check: {'passed' if result.passed else result.detail[:160]}")
        case Cancelled(calls=calls, completion_tokens=tokens):
            activity.say(
                f"  cancelled {counted(calls, 'prefetched sample')}, after {counted(tokens, 'token')}", "dim"
            )
        case Noted(stage=stage, text=text):
            activity.say(f"  {stage}: " + text, "yellow")


def _show_verdict(solution: Solution) -> None:
    say(f"\n{solution.status}: " + solution.reason, STYLES[solution.status])
    rows = [
        (
            "  ok" if each.passed else "  FAILED",
            f"{each.text}  ({each.detail or ORIGINS[each.origin]})",
        )
        for each in solution.examples
    ]
    cached = f" ({solution.cached_calls} from the cache)" if solution.cached_calls else ""
    tokens = f"{solution.prompt_tokens:,} prompt and {solution.completion_tokens:,} completion tokens"
    rows += [("  note", note) for note in solution.notes]
    rows += [("  wrote", ", ".join(map(str, solution.files)))] if solution.files else []
    rows.append(("  cost", f"{counted(solution.calls, 'call')}{cached}, {tokens}, {solution.seconds:.1f} s"))
    show_rows([*rows, ("  run", str(solution.run))], stderr=True)
