"""Killing a process at any line of the code that writes files."""

import os
import signal
import sys

from specloom.system import files


def killed_at(step, work):
    """With SIGKILL, before that line of the code that writes. False if `work` ends sooner."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])

    def trace(frame, event, argument):
        nonlocal step
        if os.path.dirname(frame.f_code.co_filename) == os.path.dirname(files.__file__):
            if (step := step - (event == "line")) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
        return None

    try:
        sys.settrace(trace)
        work()
    finally:
        os._exit(0)
