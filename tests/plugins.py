"""Modules and installed packages of a user's own, for the tests of plug-ins."""

import textwrap
from pathlib import Path

PARROT = """
import specloom

class Parrot:
    def __init__(self, name="parrot"):
        self.info = specloom.ModelInfo(name)

    def complete(self, request):
        return specloom.Reply("def inc(x):\\n    return x + 1")
"""
INC = ("solve", "inc(x): add one", "-e", "inc(1) == 2")


def write_module(path, *parts):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(map(textwrap.dedent, parts)))


def write_marking_module(path, marker):
    """Leaves a file behind if it is ever imported."""
    write_module(path, f"open({str(Path(marker).resolve())!r}, 'a').write(__name__ + ' ')")


def write_metadata(folder, package, **groups):
    info = Path(folder, f"{package.replace('-', '_')}-1.0.dist-info")
    write_module(info / "METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    write_module(info / "entry_points.txt", *(f"[specloom.{name}]\n{line}" for name, line in groups.items()))
