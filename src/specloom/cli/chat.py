"""`specloom chat`: its arguments, its commands, and how a step is shown."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from specloom.cli.chat_loop import Command, run_chat_loop
from specloom.cli.display import Activity, console, harmless, say, show_code
from specloom.cli.flags import ModelFlags, ReadFlag, SandboxFlags, settings_from
from specloom.cli.person import ask_yes_or_no, has_terminal
from specloom.core.errors import InputError
from specloom.core.events import Asked, Event, Ran
from specloom.core.money import in_dollars
from specloom.core.ports import Watch
from specloom.core.wording import counted
from specloom.pipeline.chat import Chat

if TYPE_CHECKING:
    from prompt_toolkit.history import History


def chat(
    file: Annotated[Path | None, Parameter(help="The script to build, or to go on with.")] = None,
    /,
    *,
    read: ReadFlag = (),
    models: ModelFlags = None,
    sandboxes: SandboxFlags = None,
) -> int:
    with ExitStack() as stack:
        with Activity() as activity:
            talk = Chat(file, settings_from(models, sandboxes), activity, stack, read)
        say(
            f"Model: {talk.method.model.info.name}. Say what the next step does; /help lists commands.", "dim"
        )
        if lines := talk.state.program.count("\n"):
            say(f"Going on from {counted(lines, 'line')}. /show shows them, and /new starts again.", "dim")
        if talk.lost_secrets:
            say(
                f"Secrets are not stored, so the program has {', '.join(talk.lost_secrets)} in their place."
                " Put them back in a step, or in the file after /save.",
                "yellow",
            )
        commands = {
            "/example": Command(
                "f(1) == 2: check this now, and after every step", partial(_add_example, talk)
            ),
            "/undo": Command(
                "take back the last step or example", lambda argument: say(f"Undone: {talk.undo()}")
            ),
            "/show": Command("the program and its examples", lambda argument: _show(talk)),
            "/save": Command("[FILE]: write the program", partial(_save, talk)),
            "/new": Command("start again with an empty program", lambda argument: _start_again(talk)),
        }
        run_chat_loop(
            partial(_step, talk), commands, partial(_open_history, talk), "the same command resumes"
        )
        if cost := talk.method.spending.cost:
            say(f"These steps cost {in_dollars(cost)}.", "dim")
        if talk.is_unsaved:
            say("The program is in no file yet. The same command resumes, and /save writes it.", "yellow")
    return 0


def _open_history(talk: Chat) -> "History":
    from prompt_toolkit.history import FileHistory

    class HistoryWithoutSecrets(FileHistory):
        def store_string(self, string: str) -> None:
            super().store_string(talk.without_secrets(string))

    return HistoryWithoutSecrets(talk.history_file)


def _step(talk: Chat, message: str) -> None:
    with _streamed() as (watch, on_event):
        step = talk.extend(message, watch, on_event)
    if step.refusal:
        show_code(step.code, stderr=True)
        say(f"Not kept: {step.refusal}. Say it another way, or send it again.", "red")
        return
    show_code(step.code, stderr=False)
    if step.output:
        say(step.output.rstrip("\n"), "green", stderr=False)
    for note in step.notes:
        say(note, "yellow")


@contextmanager
def _streamed() -> Iterator[tuple[Watch | None, Callable[[Event], None]]]:
    """The reply as it is written. It gives way to the code that was kept."""
    if not sys.stderr.isatty():
        with Activity() as activity:
            activity("Writing the step", 0, None)
            yield None, lambda event: None
        return
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.syntax import Syntax
    from rich.text import Text

    pieces: list[str] = []
    spinner = Spinner("line", Text("writing"), style="dim")

    def view() -> Group:
        code = harmless("\n".join("".join(pieces).split("\n")[-20:]))
        return Group(Syntax(code, "python", theme="ansi_dark", background_color="default"), spinner)

    def on_event(event: Event) -> None:
        if isinstance(event, Asked):
            pieces.clear()
        elif isinstance(event, Ran) and (
            failure := next((result for result in event.results if not result.passed), None)
        ):
            spinner.update(text=Text(harmless(f"trying again after: {failure.detail[:150]}")))

    with Live(get_renderable=view, console=console(), transient=True, refresh_per_second=5):
        yield pieces.append, on_event


def _add_example(talk: Chat, text: str) -> None:
    result = talk.add_example(text)
    if result.passed:
        say("It passes.", "green")
    else:
        say(f"It fails for now: {result.detail}", "yellow")


def _show(talk: Chat) -> None:
    show_code(talk.state.program, stderr=False)
    for example, result in talk.check_examples():
        say(f"{'ok    ' if result.passed else 'FAILED'}  {example.text}", stderr=False)


def _save(talk: Chat, name: str) -> None:
    path = Path(name).expanduser() if name else talk.file
    if not path:
        raise InputError("Name the file, as in /save script.py")
    talk.save(path, lambda path: has_terminal() and ask_yes_or_no(f"Replace {path}?"))
    talk.file = talk.file or path
    say(f"Wrote {path}")


def _start_again(talk: Chat) -> None:
    talk.start_again()
    say("The program is empty. /undo brings the old one back.")
