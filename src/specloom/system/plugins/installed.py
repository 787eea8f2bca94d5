"""Strategies, model providers and suite formats by name. specloom's own are entry points like any other."""

import os
import sys
from dataclasses import dataclass
from importlib.metadata import EntryPoint, distributions
from pathlib import Path
from typing import Any, Literal, get_args

from specloom.core.errors import InputError, SpecloomError
from specloom.system.plugins.faults import blamed_on

StrategyName = Literal["auto", "direct", "best-of-n", "chatcoder", "codeflow", "lpw", "slpw", "full"]


@dataclass(frozen=True)
class Plugin:
    noun: str
    distribution: str
    entry: EntryPoint

    def __str__(self) -> str:
        return f"{self.noun} {self.entry.name} from {self.distribution}"

    @property
    def name(self) -> str:
        return self.entry.name.lower()

    @property
    def remedy(self) -> str:
        return f"Fix, upgrade or uninstall {self.distribution}."

    def load(self) -> Any:
        with blamed_on(f"Loading the {self}", self.remedy, expected=()):
            return self.entry.load()


@dataclass(frozen=True)
class Group:
    name: str
    noun: str
    # No plug-in can take these names.
    built_in: tuple[str, ...]

    def load_built_in(self, name: str) -> Any:
        """Reads only specloom's own metadata, so it is quick, and no other package can get in its way."""
        for ours in distributions(name="specloom", path=_trusted_path()):
            for entry in ours.entry_points.select(group=self.name, name=name):
                return entry.load()
        raise SpecloomError(
            f"The installed specloom doesn't register its own {self.noun} {name}, so its metadata is missing"
            " or older than its code. Reinstall specloom (in a checkout: pip install -e .)."
        )

    def plugins(self) -> list[Plugin]:
        """What other packages register, by name. Nothing is imported."""
        found: dict[tuple[str, str], Plugin] = {}
        for package in distributions(path=_trusted_path()):
            for entry in package.entry_points.select(group=self.name):
                plugin = Plugin(self.noun, package.name, entry)
                # A package may be on the path twice.
                found.setdefault((plugin.name, plugin.distribution), plugin)
        return [plugin for _, plugin in sorted(found.items()) if plugin.distribution != "specloom"]

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.built_in, *(plugin.name for plugin in self.plugins())]))

    def plugin_named(self, name: str) -> Plugin | None:
        found = [plugin for plugin in self.plugins() if plugin.name == name.lower()]
        if len(found) > 1:
            owners = " and ".join(plugin.distribution for plugin in found)
            raise InputError(f"{owners} each add the {self.noun} {name}. Uninstall all but one.")
        return found[0] if found else None


STRATEGIES = Group("specloom.strategies", "strategy", get_args(StrategyName))
PROVIDERS = Group(
    "specloom.models",
    "model provider",
    tuple("local openai anthropic gemini azure groq mistral deepseek openrouter ollama hf python".split()),
)
# In the order in which they are asked about a record, since more than one may know its keys.
SUITE_FORMATS = Group(
    "specloom.suite_formats",
    "suite format",
    (
        *("codeflow", "mtpb", "mbpp", "bigcodebench", "humaneval", "pro", "livecodebench", "apps"),
        *("codecontests", "swe-bench", "simple"),
    ),
)


def _trusted_path() -> list[str]:
    """A `*.dist-info` folder in the current folder may have come with a clone, and nobody installed it.

    A notebook and `python -c` have that folder on the path. It counts only if specloom itself is there.
    """
    untrusted = {os.path.realpath(os.curdir)} - {os.path.realpath(Path(__file__).parents[3])}
    return [each for each in sys.path if os.path.realpath(each) not in untrusted]
