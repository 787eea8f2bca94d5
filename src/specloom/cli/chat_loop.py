"""The loop that reads each message or command, for `chat` and for a conversation of `edit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING

from specloom.cli.display import say
from specloom.cli.person import has_terminal
from specloom.core.errors import InputError, ModelError

if TYPE_CHECKING:
    from prompt_toolkit.history import History


@dataclass(frozen=True)
class Command:
    meaning: str
    # Takes what was typed after the command's name.
    run: Callable[[str], None]


def run_chat_loop(
    take_message: Callable[[str], object],
    commands: Mapping[str, Command],
    open_history: Callable[[], "History"],
    how_to_resume: str,
) -> None:
    """Read lines until the user leaves. Neither bad input nor Ctrl-C ends the loop in a terminal."""
    meanings = {name: command.meaning for name, command in commands.items()}
    meanings |= {"/help": "this list", "/quit": f"leave, as does Ctrl-D; {how_to_resume}"}
    read_line = _open_reader(list(meanings), open_history)
    while True:
        try:
            typed = read_line().strip()
            if typed.lower().strip("/()") in ("quit", "exit"):
                return
            if typed.startswith("/"):
                _run_command(typed, commands, meanings)
            elif typed:
                take_message(typed)
        except EOFError:
            return
        except KeyboardInterrupt:
            if not has_terminal():
                raise
            say("Stopped. Ctrl-D leaves.", "dim")
        except (InputError, ModelError) as error:
            if isinstance(error, ModelError) and not has_terminal():
                raise
            say(str(error), "red")


def _open_reader(names: list[str], open_history: Callable[[], "History"]) -> Callable[[], str]:
    if not has_terminal():
        return lambda: input().removeprefix("\ufeff")
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter

    completer = WordCompleter(names, sentence=True)
    return PromptSession[str](
        "> ", history=open_history(), completer=completer, complete_while_typing=False
    ).prompt


def _run_command(typed: str, commands: Mapping[str, Command], meanings: Mapping[str, str]) -> None:
    name, _, argument = typed.partition(" ")
    if name.lower() == "/help":
        say("\n".join(f"{command:<9} {meaning}" for command, meaning in meanings.items()))
    elif name.lower() in commands:
        commands[name.lower()].run(argument.strip())
    else:
        guess = "".join(f" Did you mean {command}?" for command in get_close_matches(name, meanings, n=1))
        raise InputError(f"There is no command {name}.{guess} /help lists them.")
