"""How the command's process ends."""

import subprocess
import sys

import pytest

import specloom

# `abort` stands for a library that frees what the thread is using.
WITH_A_BUSY_THREAD = """
import ctypes, threading
from specloom.cli.main import main

libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.abort, None, None)
threading.Thread(target=threading.Event().wait, daemon=True).start()
main()
"""


@pytest.mark.parametrize(
    ("argument", "status", "out"), [("--version", 0, f"{specloom.__version__}\n"), ("nonsense", 2, "")]
)
def test_a_thread_that_is_still_busy_costs_neither_the_status_nor_the_output(argument, status, out):
    done = subprocess.run(
        [sys.executable, "-c", WITH_A_BUSY_THREAD, argument], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (status, out)
