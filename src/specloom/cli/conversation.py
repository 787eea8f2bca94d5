"""`specloom edit` with no request: a conversation in the project, in which each message is one `edit`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from specloom.cli.chat_loop import Command, run_chat_loop
from specloom.cli.display import say, show_rows
from specloom.cli.solution import run_and_show
from specloom.cli.undo import in_one_line, show_undone
from specloom.core.errors import InputError
from specloom.core.wording import counted
from specloom.pipeline.conversation import find_conversation, start_conversation
from specloom.pipeline.history import Turn
from specloom.pipeline.reading.change import read_examples
from specloom.pipeline.request import UserRequest
from specloom.pipeline.run import run_request
from specloom.pipeline.undo import undo_change
from specloom.system.settings import Settings

if TYPE_CHECKING:
    from prompt_toolkit.history import History


class ProjectChat:
    """Holds the next request but for its text: the command's flags, and the evidence given for it so far."""

    def __init__(self, request: UserRequest, settings: Settings, yes: bool, force: bool) -> None:
        self._next = replace(request, conversation=find_conversation(request).name)
        self._settings, self._yes, self._force = settings, yes, force
        self._is_first_turn = True

    def run(self) -> None:
        say("Say what to change. /help lists commands.", "dim")
        turns = self._turns()
        if turns:
            say(f"Going on from {counted(len(turns), 'turn')}. /show lists them.", "dim")
        commands = {
            "/example": Command("f(1) == 2: the next change must pass this", self._add_example),
            "/undo": Command("take back the last change", lambda argument: self._undo()),
            "/show": Command("the turns so far", lambda argument: self._show()),
            "/new": Command("start a new conversation; the files stay", lambda argument: self._start_again()),
        }
        run_chat_loop(self._take_turn, commands, self._open_history, "specloom edit --continue resumes")

    def _take_turn(self, message: str) -> None:
        request = replace(self._next, text=message)
        work = partial(run_request, request, self._settings)
        run_and_show(work, self._yes, self._force, json=False, names_model=self._is_first_turn)
        self._is_first_turn = False
        self._drop_evidence()
        say("")

    def _add_example(self, text: str) -> None:
        if not text:
            raise InputError("Give the example after it, as in /example half(3) == 1")
        read_examples([text])
        self._next = replace(self._next, examples=[*self._next.examples, text])
        say("The next change must pass it.", "dim")

    def _undo(self) -> None:
        written = [turn for turn in self._turns() if turn.backup]
        if not written:
            raise InputError(
                "This conversation has no change to undo. `specloom undo` takes back an earlier one."
            )
        show_undone(undo_change(written[-1].run))
        say("")

    def _show(self) -> None:
        rows = [(_outcome_of(turn), in_one_line(turn.request or turn.command)) for turn in self._turns()]
        rows += [("to pass", example) for example in self._next.examples]
        if rows:
            show_rows(rows)
        else:
            say("There is no turn yet.", "dim")

    def _start_again(self) -> None:
        self._next = replace(self._next, conversation=start_conversation().name)
        self._drop_evidence()
        say("The model won't see the turns so far.", "dim")

    def _drop_evidence(self) -> None:
        self._next = replace(self._next, examples=(), tests=(), properties=())

    def _turns(self) -> list[Turn]:
        return list(find_conversation(self._next).turns)

    def _open_history(self) -> "History":
        """The requests are stored already, without their secrets, so what is typed needs no file."""
        from prompt_toolkit.history import InMemoryHistory

        return InMemoryHistory([turn.request for turn in self._turns() if turn.request])


def _outcome_of(turn: Turn) -> str:
    if turn.backup:
        return "written"
    return "unanswered" if turn.question else "not written"
