"""The command line. Each command is imported only when it is run."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import specloom
from specloom.core.errors import SpecloomError

COMMANDS = {
    "solve": "Turn a requirement into verified Python.",
    "grade": "Judge a file of samples on a suite.",
    "audit": "Run a suite's references, and name the problems that can't be passed.",
    "bench": "Run a model and a strategy on a suite.",
    "doctor": "Check the model, its window and the sandbox.",
}
BAD_USAGE, FAILED, INTERRUPTED = 2, 3, 130


def build_app() -> App:
    app = App(
        name="specloom",
        help=specloom.__doc__,
        help_epilogue="Add --debug to any command to see tracebacks.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"specloom.cli.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def run(arguments: Sequence[str]) -> int:
    debug = "--debug" in arguments
    try:
        tokens = [argument for argument in arguments if argument != "--debug"]
        return int(build_app()(tokens, exit_on_error=False, print_error=False) or 0)
    except KeyboardInterrupt:
        return _say("Interrupted. Nothing finished is lost: run the same command to go on.", INTERRUPTED)
    except CycloptsError as error:
        error.verbose = False
        return _say(f"error: {error} See --help.", BAD_USAGE)
    except BrokenPipeError:
        return FAILED
    except Exception as error:
        if debug:
            raise
        if isinstance(error, SpecloomError):
            return _say(f"error: {error}", error.exit_status)
        if isinstance(error, OSError):
            return _say(f"error: {error}. Check the path, its permissions and the free space.", FAILED)
        return _say(f"error: specloom hit a bug ({error!r}). Run again with --debug to see where.", FAILED)


def _say(message: str, status: int) -> int:
    from specloom.cli.display import harmless

    print(harmless(message), file=sys.stderr)
    return status


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
