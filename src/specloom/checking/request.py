"""What a user asks `check` for, read before anything is run."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.project.layout import import_root, importable_name
from specloom.project.target import Target
from specloom.python.definitions import find_definition, run_on_import
from specloom.python.syntax import Definition, Function, module_of
from specloom.spec.examples.values import straighten
from specloom.strategies.evidence.references import ALIAS, Reference

MOST_PROPERTIES = 20
# Its arguments are built from its own classes, since it would not know another file's enum.
LOADING = """def __load__():
    import importlib, runpy, sys
    sys.path.append({folder!r})
    names = {names}
    classes = {{name: each for name, each in names.items() if isinstance(each, type)}}
    globals().update(classes, {alias}=names[{own!r}])
__load__()"""


@dataclass(frozen=True)
class CheckRequest:
    # Each is `FILE::NAME`.
    target: str
    like: str = ""
    examples: Sequence[str] = ()
    properties: Sequence[str] = ()
    # The test file to write.
    output: Path | None = None

    def __post_init__(self) -> None:
        if len(self.properties) > MOST_PROPERTIES:
            raise InputError(f"There are more than {MOST_PROPERTIES} properties. Keep the ones that matter.")


@dataclass(frozen=True)
class Named:
    """A function or a method, in its file."""

    file: Target
    owner: str
    name: str

    @classmethod
    def read(cls, typed: str) -> "Named":
        path, mark, dotted = straighten(typed.strip()).partition("::")
        if not os.path.isfile(path):
            raise InputError(
                f"There is no file {path[:200]}. Name a function as FILE::NAME, as in stats.py::median."
            )
        file = Target.read(Path(path))
        # As pytest spells a method, and as a call is typed.
        dotted = dotted.replace("::", ".").removesuffix("()").strip()
        if dotted not in (names := _functions_in(file.text)):
            near = difflib.get_close_matches(dotted, names, 5, 0) if mark else names[:5]
            cause = (
                f"{path} has no function {dotted[:80]}"
                if dotted
                else f"Say which function of {path} is meant"
            )
            raise InputError(
                f"{cause}. "
                + (
                    f"Use one such as {', '.join(f'{path}::{each}' for each in near)}."
                    if near
                    else "It defines none."
                )
            )
        owner, _, name = dotted.rpartition(".")
        return cls(file, owner, name)

    @cached_property
    def path(self) -> Path:
        return self.file.path.resolve()

    @cached_property
    def node(self) -> Definition:
        node = find_definition(module_of(self.file.text), self.name, self.owner)
        assert node
        return node

    def __str__(self) -> str:
        return f"{self.file.path}::{'.'.join(filter(None, [self.owner, self.name]))}"

    def as_reference_for(self, target: "Named", root: Path) -> Reference:
        if bool(self.owner) != bool(target.owner):
            raise InputError(
                f"One of {target} and {self} is a method, and the other isn't."
                + advice(" Give {like} one of the same kind.")
            )
        if (self.path, self.owner, self.name) == (target.path, target.owner, target.name):
            raise InputError(
                f"{self} would be compared with itself." + advice(" Give {like} another function.")
            )
        own, module = self.owner or self.name, importable_name(self.path)
        if self.path == target.path:
            return Reference(str(self), self.name, f"{ALIAS} = {own}")
        # The project's copy may stand somewhere else, so a path inside it is relative.
        path, folder = (
            os.path.relpath(each, root) if each.is_relative_to(root) else str(each)
            for each in (self.path, import_root(self.path))
        )
        # Under another root, its module's name may import the very file that it is compared with.
        is_importable = module and import_root(self.path) == import_root(target.path)
        names = f"vars(importlib.import_module({module!r}))" if is_importable else f"runpy.run_path({path!r})"
        return Reference(
            str(self), self.name, LOADING.format(folder=folder, names=names, alias=ALIAS, own=own)
        )


def _functions_in(text: str) -> list[str]:
    definitions = [each for each in run_on_import(module_of(text).body) if isinstance(each, Definition)]
    methods = [
        f"{home.name}.{each.name}"
        for home in definitions
        if not isinstance(home, Function)
        for each in run_on_import(home.body)
        if isinstance(each, Function)
    ]
    return list(dict.fromkeys([*(each.name for each in definitions if isinstance(each, Function)), *methods]))
