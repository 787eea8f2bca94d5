"""`specloom chat`: its arguments, and the loop that reads each step."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specloom.cli.display import Activity, console, harmless, say, show_code
from specloom.cli.flags import ModelFlags, ReadFlag, SandboxFlags, settings_from
from specloom.core.errors import InputError, ModelError
from specloom.core.events import Asked, Event, Ran
from specloom.core.money import in_dollars
from specloom.core.ports import Watch
from specloom.core.wording import counted
from specloom.pipeline.chat import Chat

COMMANDS = {
    "/example": "f(1) == 2: check this now, and after every step",
    "/undo": "take back the last step or example",
    "/show": "the program and its examples",
    "/save": "[FILE]: write the program",
    "/new": "start again with an empty program",
    "/help": "this list",
    "/quit": "leave, as does Ctrl-D; the same command resumes",
}
Reader = Callable[[str], str]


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
        reader = _reader(talk)
        while True:
            try:
                if (typed := reader("> ").strip()).lower().strip("/()") in ("quit", "exit"):
                    break
                if typed:
                    (_command if typed.startswith("/") else _step)(talk, typed, reader)
            except EOFError:
                break
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise
                say("Stopped. Ctrl-D leaves.", "dim")
            except (InputError, ModelError) as error:
                if isinstance(error, ModelError) and not sys.stdin.isatty():
                    raise
                say(str(error), "red")
        if cost := talk.method.spending.cost:
            say(f"These steps cost {in_dollars(cost)}.", "dim")
        if talk.is_unsaved:
            say("The program is in no file yet. The same command resumes, and /save writes it.", "yellow")
    return 0


def _reader(talk: Chat) -> Reader:
    if not sys.stdin.isatty():
        return lambda prompt: input().removeprefix("\ufeff")
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.history import FileHistory

    class HistoryWithoutSecrets(FileHistory):
        def store_string(self, string: str) -> None:
            super().store_string(talk.without_secrets(string))

    completer = WordCompleter(list(COMMANDS), sentence=True)
    return PromptSession[str](
        history=HistoryWithoutSecrets(talk.history_file), completer=completer, complete_while_typing=False
    ).prompt


def _step(talk: Chat, message: str, read: Reader) -> None:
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


def _command(talk: Chat, typed: str, read: Reader) -> None:
    name, _, argument = (part.strip() for part in typed.partition(" "))
    match name.lower():
        case "/example":
            result = talk.add_example(argument)
            say(
                "It passes." if result.passed else f"It fails for now: {result.detail}",
                "green" if result.passed else "yellow",
            )
        case "/undo":
            say(f"Undone: {talk.undo()}")
        case "/show":
            show_code(talk.state.program, stderr=False)
            for example, result in talk.check_examples():
                say(f"{'ok    ' if result.passed else 'FAILED'}  {example.text}", stderr=False)
        case "/save":
            if not (path := Path(argument).expanduser() if argument else talk.file):
                raise InputError("Name the file, as in /save script.py")
            talk.save(
                path,
                lambda path: sys.stdin.isatty() and read(f"Replace {path}? [y/N] ").lower() in ("y", "yes"),
            )
            talk.file = talk.file or path
            say(f"Wrote {path}")
        case "/new":
            talk.start_again()
            say("The program is empty. /undo brings the old one back.")
        case "/help":
            say("\n".join(f"{name:<9} {meaning}" for name, meaning in COMMANDS.items()))
        case _:
            guess = "".join(f" Did you mean {command}?" for command in get_close_matches(name, COMMANDS, n=1))
            raise InputError(f"There is no command {name}.{guess} /help lists them.")
