"""docs/commands.md is generated from the help."""

import re
import runpy
from pathlib import Path

from specloom.cli.usage import COMMANDS

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/commands.md"


def test_the_page_is_up_to_date():
    reference = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["reference"]
    assert PAGE.read_text(encoding="utf-8") == reference(), "The help has changed. Run `make docs`."


def test_the_generator_loses_no_option(cli):
    helps = "".join(cli(command, "--help").out for command in COMMANDS)
    options = set(re.findall(r"^│ [* ]{0,3}(--?[a-z-]+)", helps, re.M))
    assert options
    assert options == set(re.findall(r"^\| `(--?[a-z-]+)", PAGE.read_text(encoding="utf-8"), re.M))
