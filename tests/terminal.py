"""specloom in a real terminal, whose screen is read as a person would see it."""

import fcntl
import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte

# Large enough that nothing wraps or scrolls.
ROWS, COLUMNS = 400, 240
PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, *arguments):
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (ROWS, COLUMNS))
        self._screen = pyte.Screen(COLUMNS, ROWS)
        # A program may ask the terminal where the cursor is.
        self._screen.write_process_input = self.press
        self._stream = pyte.ByteStream(self._screen)
        self._answered_row = -1
        self._process = subprocess.Popen(
            [sys.executable, "-m", "specloom", *map(str, arguments)],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**os.environ, "TERM": "xterm", "COLUMNS": str(COLUMNS), "LINES": str(ROWS)},
            start_new_session=True,
            preexec_fn=_hear_ctrl_c,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        os.close(self._keyboard)

    @property
    def text(self):
        return "\n".join(map(self._row, range(self._screen.cursor.y + 1))).rstrip() + "\n"

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def answer(self, prompt, typed):
        """Wait for a new line that ends in this prompt, and type a line."""
        cursor = self._screen.cursor
        self.wait_until(lambda: cursor.y > self._answered_row and self._row(cursor.y).endswith(prompt))
        self._answered_row = cursor.y
        self.press(f"{typed}\r")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._read() or not condition():
            assert time.monotonic() < deadline, self.text
            if self._process.poll() is not None and not self._read():
                assert condition(), self.text

    def wait_for_exit(self):
        self.wait_until(lambda: self._process.poll() is not None)
        while self._read():
            pass
        return self._process.returncode

    def _row(self, number):
        cells = self._screen.buffer[number]
        return "".join(cells[column].data for column in range(COLUMNS)).rstrip()

    def _read(self):
        """Show what the program has written. Returns whether there was any."""
        data = b""
        if select.select([self._keyboard], [], [], 0.05)[0]:
            # Reading fails once the program has ended.
            with suppress(OSError):
                data = os.read(self._keyboard, 1 << 16)
        self._stream.feed(data)
        return bool(data)


def _hear_ctrl_c():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
