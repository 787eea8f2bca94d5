"""A program that grows a message at a time. Every change is logged, so a chat can be left and resumed.

The log holds a seal in the place of each secret. On resuming, those that the user's files hold are put back.
"""

import io
import json
import os
import re
import tokenize
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import CheckResult, Effects, Job
from specloom.core.digest import digest
from specloom.core.draft import Draft
from specloom.core.errors import InputError
from specloom.core.events import Event
from specloom.core.finding import Source
from specloom.core.ports import Progress, Watch
from specloom.core.task import Example, Task
from specloom.method import open_plain
from specloom.pipeline.abridge import abridged
from specloom.project.attachments import attachments_in_words, named_attachments
from specloom.project.interpreters.sandbox_pools import interpreter_sandbox
from specloom.project.layout import current_root
from specloom.project.target import Target
from specloom.python.syntax import names_in
from specloom.runtime.budget import CHARACTERS_PER_TOKEN
from specloom.runtime.context import Context
from specloom.runtime.journal import RunFolder
from specloom.spec.examples.parser import names_from_program, read_example, source_of
from specloom.spec.jobs import job_for
from specloom.spec.requirement import cleaned, readable
from specloom.strategies.auto.steps import STEP_SECONDS, checked_step
from specloom.strategies.shared.writing import FUNCTION_TOKENS
from specloom.system.files import check_writable, write_all
from specloom.system.secrets.finding import Syntax
from specloom.system.secrets.masking import SEAL, Masker
from specloom.system.settings import Settings, runs_home

# For a server that doesn't say what its window is.
USUAL_WINDOW = 32_000
INSTRUCTION_TOKENS = 100


@dataclass(frozen=True)
class State:
    program: str = ""
    examples: tuple[str, ...] = ()
    # What led here, for /undo to name.
    cause: str = ""


@dataclass(frozen=True)
class Step:
    code: str
    # What the program prints now that it didn't before.
    output: str
    # Why the step was not kept.
    refusal: str = ""
    notes: Sequence[str] = ()


class Chat:
    """One for each file, or for each folder where no file is named."""

    def __init__(
        self,
        file: Path | None,
        settings: Settings,
        progress: Progress,
        stack: ExitStack,
        read: Sequence[Path] = (),
    ) -> None:
        self.file, files = file, named_attachments(read, Path.cwd())
        on_disk = Target.read(file).text if file else ""
        subject = str((file or Path()).resolve())
        self._masker = Masker()
        self._masker.learn(on_disk, Syntax.CODE)
        self._masker.learn_attachments(path for _, path in files)
        folder = runs_home() / f"chat-{digest(subject)[:12]}"
        self._run = RunFolder(folder, "chat", {"subject": subject}, masker=self._masker)
        stack.callback(self._run.close)
        self._log = self._run.open_log("chat.jsonl", self._masker.seal)
        self._states = [State()]
        self._saved = {subject: ""}
        self._attempts: list[str] = []
        # What each file held when it was last read: its author's work, which /save must not drop unasked.
        self._read: dict[str, str] = {}
        self._resume()
        if on_disk.strip() and on_disk != self._saved[subject]:
            self._record(saved=subject, text=on_disk, read=True)
            self._become(replace(self.state, program=on_disk, cause=f"reading {file}"))
        self.method = open_plain(None, settings, 1, progress, stack)
        self.method.model.holds_secret = self._masker.holds_secret
        self.method.load_ahead()
        self._sandbox = stack.enter_context(interpreter_sandbox(settings, current_root(), files))
        self._attachments = attachments_in_words(files, self.method.policy.budgets.briefing_characters // 3)

    @property
    def state(self) -> State:
        return self._states[-1]

    @property
    def is_unsaved(self) -> bool:
        return bool(self.state.program) and self.state.program not in self._saved.values()

    @property
    def history_file(self) -> Path:
        return self._run.path / "typed.txt"

    @property
    def lost_secrets(self) -> list[str]:
        """The seals in the program whose secrets were in none of the user's files when the chat resumed."""
        return list(dict.fromkeys(SEAL.findall("\n".join([self.state.program, *self.state.examples]))))

    def without_secrets(self, typed: str) -> str:
        """Return a line that the user typed as it may be stored."""
        self._masker.learn(typed)
        return str(self._masker.erase(typed))

    def extend(self, message: str, watch: Watch | None, on_event: Callable[[Event], None]) -> Step:
        message = cleaned(message).strip()
        self._masker.learn(message)
        if not (earlier := self._effects()).passed:
            raise InputError(
                f"The script fails before this step: {earlier.detail}."
                + advice(" It runs with no stdin, and only the files given with {read}. Edit it, or /new.")
            )
        passed = [example for example, result in self.check_examples() if result.passed]
        task = self._task(message, passed)
        best = checked_step(Draft(task), self._context(message, watch, on_event)).best
        assert best
        if refusal := _refusal(best, task, passed):
            return Step(best.added, "", refusal)
        self._become(replace(self.state, program=best.code, cause=message))
        notes = [f"Still failing: {found.detail}" for found in best.found(Source.EXAMPLE) if not found.passed]
        if task.surroundings:
            notes.append("The program is long, so the model saw its oldest parts only by name.")
        return Step(best.added, self._effects().output.removeprefix(earlier.output), notes=notes)

    def add_example(self, text: str) -> CheckResult:
        with readable():
            read_example(text)
        self._masker.learn(text, Syntax.CODE)
        self._become(replace(self.state, examples=(*self.state.examples, text), cause=f"the example {text}"))
        return self.check_examples()[-1][1]

    def check_examples(self) -> list[tuple[Example, CheckResult]]:
        examples = tuple(map(read_example, self.state.examples))
        results = self._sandbox.run(job_for(Task("", "step", examples=examples), self.state.program))
        return list(zip(examples, results, strict=True))

    def undo(self) -> str:
        if len(self._states) < 2:
            raise InputError("There is nothing to undo.")
        cause = self.state.cause
        self._record(undo=True)
        return cause

    def start_again(self) -> None:
        self._become(State(cause="starting again"))

    def save(self, path: Path, may_replace: Callable[[Path], bool]) -> None:
        check_writable(path)
        held = (target := Target.read(path)).text
        name, program = str(path.resolve()), self.state.program
        theirs = self._read.get(name, "")
        is_lost = held not in (self._saved.get(name), program) or (theirs in held and theirs not in program)
        if os.path.exists(path) and is_lost and not may_replace(path):
            raise InputError(f"{path} holds other text, and was left alone. Give /save another name.")
        declared = tokenize.detect_encoding(io.BytesIO(self.state.program.encode(errors="replace")).readline)[
            0
        ]
        text = self.state.program.replace("\n", "\r\n") if b"\r\n" in target.original else self.state.program
        try:
            data = text.encode(target.encoding if target.encoding == "utf-8-sig" else declared)
        except UnicodeEncodeError as error:
            raise InputError(
                f"The script declares {declared}, which can't hold {text[error.start]!r}. /undo that step."
            ) from error
        write_all({path: data}, {})
        self._record(saved=str(path.resolve()), text=self.state.program)

    def _task(self, message: str, passed: list[Example]) -> Task:
        """With the examples that pass, and those that this step could make pass."""
        program = self.state.program
        at_hand = names_in(program)[0] | set(re.findall(r"\w+", message))
        examples = [
            example
            for example in map(read_example, self.state.examples)
            if names_from_program(source_of(example)) <= at_hand
        ]
        # A prompt leaves out examples of this origin: the model needn't read what holds already.
        examples = [
            replace(example, origin="requirement") if example in passed else example for example in examples
        ]
        tokens = (self.method.model.info.window or USUAL_WINDOW) - FUNCTION_TOKENS - INSTRUCTION_TOKENS
        room = tokens * CHARACTERS_PER_TOKEN - len(message) - len(self._attachments)
        outline = abridged(program, room) if len(program) > room else ""
        if len(outline) > room:
            raise InputError(
                advice(
                    "Even the program's names don't fit the model's window."
                    " Raise {window}, or /save and /new."
                )
            )
        return Task(
            message,
            "step",
            preamble=program,
            examples=tuple(sorted(examples, key=lambda example: example.origin)),
            surroundings=outline,
            background=self._attachments and f"{self._attachments}\n",
        )

    def _context(self, message: str, watch: Watch | None, on_event: Callable[[Event], None]) -> Context:
        # A message that is sent again, after /undo or a failure, is a wish for another answer.
        repeats = self._attempts.count(key := digest(self.state.program, message))
        self._record(attempt=key)
        journal = self._run.recorder(f"step {len(self._attempts)}")
        context = self.method.context(
            self._sandbox, journal, on_event, sample=repeats, resample=repeats > 0, watch=watch
        )
        context.masker = self._masker
        return context

    def _effects(self) -> CheckResult:
        return self._sandbox.run(Job(self.state.program, (Effects(),), seconds=STEP_SECONDS))[0]

    def _resume(self) -> None:
        entries = list(self._log.read(json.loads))
        # A secret that was typed is found again in the file that the program was saved to.
        saved = [str(entry["saved"]) for entry in entries if isinstance(entry, dict) and "saved" in entry]
        self._masker.learn_attachments(map(Path, dict.fromkeys(saved)))
        for entry in self._masker.unseal(entries):
            self._replay(entry)
        # What is stored with no seal is the model's own work.
        for program in {state.program for state in self._states}:
            self._masker.allow(program, Syntax.CODE)

    def _become(self, state: State) -> None:
        self._record(state=state)

    def _record(self, **entry: object) -> None:
        self._log.append(entry)
        self._replay(json.loads(json.dumps(entry, default=vars)))

    def _replay(self, entry: object) -> None:
        match entry:
            case {"state": {"program": str(program), "examples": list(examples), "cause": str(cause)}}:
                self._states.append(State(program, tuple(examples), cause))
            case {"undo": True} if len(self._states) > 1:
                self._states.pop()
            case {"saved": str(path), "text": str(text), **more}:
                self._saved[path] = text
                self._read |= {path: text.strip()} if more.get("read") else {}
            case {"attempt": str(key)}:
                self._attempts.append(key)


def _refusal(best: Candidate, task: Task, passed: list[Example]) -> str:
    if best.flaw:
        return best.flaw.detail
    held = {example.check for example in passed}
    broken = (
        result
        for example, result in zip(task.examples, best.found(Source.EXAMPLE), strict=True)
        if example.check in held
    )
    return next((f"it breaks an example: {result.detail}" for result in broken if not result.passed), "")
