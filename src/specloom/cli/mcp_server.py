"""Tools for an editor or an agent. A question pauses a solve, and its answer resumes it from the journal."""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from specloom.cli.mcp_calls import current_call, served
from specloom.core.advice import Setting, worded
from specloom.core.digest import digest
from specloom.core.errors import InputError, SpecloomError
from specloom.core.ports import Choice, Question
from specloom.core.solution import CheckReport
from specloom.pipeline.request import UserRequest
from specloom.pipeline.run import run_request
from specloom.runtime.users import AbsentUser
from specloom.spec.answers import example_from
from specloom.system.settings import Settings

Result = dict[str, Any]


class PausedError(SpecloomError):
    def __init__(self, question: Choice | Question) -> None:
        self.question = question


class Client(AbsentUser):
    """Holds the answer to the one question that the run paused on. The journal has the earlier ones."""

    chooses = True

    def __init__(self, answers: dict[str, str]) -> None:
        self._answers = answers

    def choose(self, choice: Choice) -> str:
        return self._given(choice)

    def answer(self, question: Question, ask: Callable[[str], str]) -> str:
        return self._given(question) or question.suggestion

    def _given(self, question: Choice | Question) -> str:
        if question.text not in self._answers:
            raise PausedError(question)
        return self._answers.pop(question.text)


class Tools:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder.resolve()
        self._paused: dict[str, tuple[UserRequest, bool, Choice | Question]] = {}
        # Two at once would share the cores, and might edit one file.
        self._solving = threading.Lock()

    def solve(
        self,
        requirement: str,
        examples: Sequence[str] = (),
        output: str | None = None,
        into: str | None = None,
        tests: str | None = None,
        ask: bool = True,
        force: bool = False,
        allow_failing: bool = False,
        name: str = "",
        read: Sequence[str] = (),
        dry_run: bool = False,
        properties: Sequence[str] = (),
        like: str = "",
    ) -> Result:
        """Write a Python function and check it in a sandbox.

        examples: such as "f(1) == 2" or "f(-1) raises ValueError". output: a new file to write. into: a file
        of the project to add it to, or whose stub to fill. tests: a pytest file that specifies it.
        force: replace what exists, and write unverified code. allow_failing: leave out even those
        failing tests of the project that call the new code. name: the function to write, where it
        isn't clear. read: files to show the model. dry_run: give the diff, and write nothing.
        properties and like: as for `check`.
        With ask, the status may be "question": then call `answer`.
        Otherwise it is "verified", "unverified" or "failed".
        """
        with _reported():
            request = UserRequest(
                "solve",
                requirement,
                examples=tuple(examples),
                tests=[str(self._inside(tests))] if tests else [],
                output=self._inside(output),
                into=self._inside(into),
                allow_failing=allow_failing,
                boundary=self._folder,
                name=name,
                read=self._all_inside(read),
                dry_run=dry_run,
                properties=tuple(properties),
                like=like and self._node(like),
            )
            return self._go_on(request, force, Client({}) if ask else AbsentUser())

    def fix(
        self,
        tests: Sequence[str] = (),
        read: Sequence[str] = (),
        dry_run: bool = False,
        force: bool = False,
        allow_failing: bool = False,
    ) -> Result:
        """Make failing tests of the project pass, and break no other. No test is ever changed.

        tests: files, folders or pytest node ids; by default every test that fails. read: files to show the
        model. dry_run: give the diff, and write nothing. force: write even an unverified change.
        The status is "verified", "unverified" or "failed".
        """
        with _reported():
            request = UserRequest("fix", dry_run=dry_run, allow_failing=allow_failing)
            return self._change(request, tests, read, force)

    def edit(
        self,
        request: str,
        files: Sequence[str] = (),
        examples: Sequence[str] = (),
        tests: Sequence[str] = (),
        read: Sequence[str] = (),
        dry_run: bool = False,
        force: bool = False,
        allow_failing: bool = False,
        properties: Sequence[str] = (),
        same_behaviour: bool = False,
        faster: bool = False,
    ) -> Result:
        """Make a change across the project's definitions and files, and check it with its tests.

        files: those that may be changed or created; by default any source file. examples: such as
        "f(1) == 2". tests: files, folders or pytest node ids that must pass. properties: as for `check`.
        same_behaviour: the old code is the reference. faster: the same, with a measured speed-up. With none
        of these, the change is "unverified", and only force writes it. The rest are as for `fix`.
        """
        with _reported():
            asked = UserRequest("edit", request, files=self._all_inside(files), examples=tuple(examples))
            asked = replace(asked, properties=tuple(properties), same_behaviour=same_behaviour, faster=faster)
            return self._change(
                replace(asked, dry_run=dry_run, allow_failing=allow_failing), tests, read, force
            )

    def answer(self, run: str, answer: str = "") -> Result:
        """Answer the question that a run paused on, and go on with it.

        answer: one of the options, any other Python value, or "raises ValueError". Empty skips the question.
        """
        with _reported():
            if run not in self._paused:
                raise InputError(f"No run {run!r} waits for an answer. Call solve again, which resumes it.")
            request, force, question = self._paused[run]
            if answer.strip() and isinstance(question, Choice):
                example_from(question, answer)
            del self._paused[run]
            return self._go_on(request, force, Client({question.text: answer.strip()}))

    def check(
        self,
        code: str = "",
        examples: Sequence[str] = (),
        target: str = "",
        properties: Sequence[str] = (),
        like: str = "",
    ) -> Result:
        """Check a function in a sandbox. No model is called.

        target: "FILE::NAME" in the project. It is tried on the examples, such as "f(1) == 2", on its tests
        and on generated inputs. properties: expressions that must always be true, such as "f(x) >= 0".
        like: "FILE::NAME" of a reference that it must agree with. Look for a wrong result in `unconfirmed`.
        code: in place of a target, Python text to run the examples on, and nothing more.
        """
        with _reported():
            if bool(code) == bool(target) or (code and (properties or like)):
                raise InputError("Give `target`, or else `code` with `examples` alone.")
            request = UserRequest(
                "check",
                code=code,
                target=target and self._node(target),
                like=like and self._node(like),
                examples=tuple(examples),
                properties=tuple(properties),
            )
            with self._solving:
                solution = run_request(request, self._settings, current_call().callbacks(AbsentUser(), False))
            report = CheckReport.from_solution(solution)
            return worded(report.to_json(), _as_argument)

    def _inside(self, name: str | None) -> Path | None:
        if name and not (self._folder / name).resolve().is_relative_to(self._folder):
            raise InputError(
                f"{name} is outside {self._folder}, where this server was started. Name a file inside it."
            )
        return self._folder / name if name else None

    def _node(self, node: str) -> str:
        file, mark, rest = node.partition("::")
        return f"{self._inside(file or '.')}{mark}{rest}"

    def _all_inside(self, names: Sequence[str]) -> list[Path]:
        return list(filter(None, map(self._inside, names)))

    def _change(self, request: UserRequest, tests: Sequence[str], read: Sequence[str], force: bool) -> Result:
        nodes = list(map(self._node, tests))
        request = replace(request, tests=nodes, read=self._all_inside(read), boundary=self._folder)
        with self._solving:
            solution = run_request(request, self._settings, current_call().callbacks(AbsentUser(), force))
        return worded(solution.to_json(), _as_argument)

    def _go_on(self, request: UserRequest, force: bool, user: AbsentUser) -> Result:
        try:
            with self._solving:
                solution = run_request(request, self._settings, current_call().callbacks(user, force))
            return worded(solution.to_json(), _as_argument)
        except PausedError as paused:
            question, run = paused.question, digest(str(request))[:12]
        self._paused[run] = (request, force, question)
        if isinstance(question, Choice):
            return {
                "status": "question",
                "run": run,
                "question": f"What should {question.text} give?",
                "options": question.options,
            }
        return {"status": "question", "run": run, "question": question.text, "options": [question.suggestion]}


@contextmanager
def _reported() -> Iterator[None]:
    """The SDK hides the message of any other exception from the client."""
    try:
        yield
    except SpecloomError as error:
        raise ToolError(worded(str(error), _as_argument)) from error


def _as_argument(setting: Setting) -> str:
    """A client can change a tool's arguments, and only the server's command line has the other settings."""
    is_argument = any(
        setting.name in inspect.signature(each).parameters for each in (Tools.solve, Tools.check)
    )
    return setting.as_keyword() if is_argument else f"`specloom mcp {setting.as_flag()}`"


def serve(settings: Settings) -> None:
    server, tools = (
        MCPServer("specloom", version=version("specloom"), log_level="WARNING"),
        Tools(settings, Path.cwd()),
    )
    for tool in (tools.solve, tools.fix, tools.edit, tools.answer, tools.check):
        server.add_tool(served(tool))
    server.run()
