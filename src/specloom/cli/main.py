"""The command line. Each command is imported only when it is run."""

import gc
import sys
import textwrap
from collections.abc import Sequence

import specloom
from specloom.core.errors import InputError, SpecloomError

COMMANDS = {
    "solve": "Turn a requirement into verified Python.",
    "chat": "Build a program step by step.",
    "grade": "Judge a file of samples on a suite.",
    "audit": "Run a suite's references, and name the problems that can't be passed.",
    "bench": "Run a model and a strategy on a suite.",
    "compare": "Compare runs problem by problem.",
    "report": "Write one HTML file about runs.",
    "runs": "List past runs, or show one.",
    "forge": "Make a multi-turn suite from repositories or contest problems.",
    "mcp": "Serve solve, answer and check to an editor or agent, over stdio.",
    "doctor": "Check the model, its window and the sandbox.",
}
FAILED, INTERRUPTED = 3, 130


def overview() -> str:
    """Written without the argument parser, which takes longer to import than this may take to show."""
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in COMMANDS.items())
    return (
        f"Usage: specloom COMMAND [OPTIONS]\n\n{textwrap.fill(specloom.__doc__ or '', 78)}\n\n"
        f"Commands:\n{commands}\n"
        "specloom COMMAND --help lists a command's options. --debug shows tracebacks,\n"
        "and --version the version."
    )


def dispatch(tokens: Sequence[str]) -> int:
    if not tokens or tokens[0] in ("-h", "--help", "help"):
        print(overview())
        return 0
    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="specloom",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, summary in COMMANDS.items():
        app.command(f"specloom.cli.{name}:{name}", name=name, help=summary)
    try:
        return int(app(tokens, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        # A setting that pydantic refused.
        for fault in getattr(error.__cause__, "errors", list)():
            flag = f"--{fault['loc'][0]}".replace("_", "-")
            raise InputError(f"{flag} can't be {fault['input']!r}. {fault['msg']}.") from error
        error.verbose = False
        raise InputError(f"{error} See --help.") from error


def run(arguments: Sequence[str]) -> int:
    debug = "--debug" in arguments
    try:
        return dispatch([argument for argument in arguments if argument != "--debug"])
    except KeyboardInterrupt as interrupt:
        advice = " ".join(getattr(interrupt, "__notes__", ["run the same command to go on."]))
        return _say(f"Interrupted. Nothing finished is lost: {advice}", INTERRUPTED)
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
    # Imports make many objects and no garbage, and at exit there is nothing worth collecting.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
