"""The terminal. Text from a user or a model is only ever shown as text: no markup, no escape codes."""

import json
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from specloom.cli.waiting import POLL_SECONDS, Wait

if TYPE_CHECKING:
    from rich.console import Console

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
BYTES_LABEL = "Downloading"


def harmless(text: str) -> str:
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str, style: str = "", stderr: bool = True) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if style and stream.isatty():
        console(stderr).print(harmless(text), style=style)
    else:
        # In one write, so that another thread's line can't land inside it.
        print(f"{harmless(text)}\n", end="", file=stream, flush=True)


def show_code(code: str, stderr: bool, language: str = "python", exact: bool = True) -> None:
    """Into a pipe or a file, stdout gets exactly the text that was verified."""
    if (sys.stderr if stderr else sys.stdout).isatty():
        from rich.syntax import Syntax

        syntax = Syntax("", language, theme="ansi_dark", background_color="default")
        console(stderr).print(syntax.highlight(harmless(code.rstrip())))
    elif stderr or not exact:
        say(code, stderr=stderr)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(code.encode())
        sys.stdout.flush()


def show_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, indent=2))


def show_rows(rows: Iterable[tuple[str, str]], stderr: bool = False) -> None:
    rows = list(rows)
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        say(f"{label:<{width}}  {text}".replace("\n", "\n" + " " * (width + 2)), stderr=stderr)


def show_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[harmless(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip(),
            stderr=False,
        )


def outcome_rows(outcomes: Mapping[str, int]) -> list[tuple[str, str]]:
    total = sum(outcomes.values())
    return [(f"  {name}", f"{count:>7,}  {count / total:6.1%}") for name, count in outcomes.items()]


class Activity:
    """One line that says what is under way: live on a terminal, and in a log whenever it has been silent."""

    def __init__(self) -> None:
        self._live = None
        self._wait = Wait()
        self._logger: threading.Thread | None = None
        self._has_stopped = threading.Event()
        if sys.stderr.isatty():
            from rich import progress

            self._live = progress.Progress(
                progress.SpinnerColumn("line"),
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.fields[count]}", markup=False),
                progress.TimeElapsedColumn(),
                progress.TimeRemainingColumn(),
                console=console(),
                transient=True,
                refresh_per_second=4,
                speed_estimate_period=600,
            )
            self._live.add_task(self._wait.label, total=None, count="")

    def __enter__(self) -> "Activity":
        if self._live:
            self._live.start()
        else:
            self._wait.restart()
            self._has_stopped.clear()
            self._logger = threading.Thread(target=self._log_waits, daemon=True)
            self._logger.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()
        elif self._logger:
            self._has_stopped.set()
            self._logger.join()

    def __call__(self, label: str, done: int, total: int | None) -> None:
        """Show what is under way. What follows a colon in `label` may change without starting a new bar."""
        scale, unit = (1 << 20, " MiB") if label.startswith(BYTES_LABEL) else (1, "")
        count = f"{done // scale:,}/{total // scale:,}{unit}" if total else ""
        is_new = self._wait.update(label, count)
        if self._live:
            if is_new:
                for task in self._live.task_ids:
                    self._live.remove_task(task)
                self._live.add_task("", total=total, completed=done, count="")
            self._live.update(
                self._live.task_ids[0], description=harmless(label), completed=done, count=count
            )

    def say(self, text: str, style: str = "") -> None:
        self._wait.restart()
        if self._live:
            self._live.console.print(harmless(text), style=style)
        else:
            say(text)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _log_waits(self) -> None:
        # If nobody reads the log any more, the command's own next line finds that out.
        with suppress(OSError):
            while not self._has_stopped.wait(POLL_SECONDS):
                if line := self._wait.take_due_line():
                    say(line)
