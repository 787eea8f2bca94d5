"""A function that the user names as `FILE::NAME`, and how the sandbox loads one as a reference."""

import ast
import difflib
import os
from dataclasses import dataclass
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.cached import cached_property
from specloom.core.errors import InputError
from specloom.core.task import REFERENCE_ALIAS, Reference
from specloom.project.layout import import_root, importable_name, root_of
from specloom.project.target import Target
from specloom.python.definitions import find_definition, run_on_import
from specloom.python.syntax import Definition, Function, mentioned, module_of
from specloom.spec.examples.values import straighten

# Its arguments are built from its own classes, since it would not know another file's enum.
LOADING = """def __load__():
    import importlib, runpy, sys
    sys.path.append({folder!r})
    names = {names}
    classes = {{name: each for name, each in names.items() if isinstance(each, type)}}
    globals().update(classes, {alias}=names[{top!r}]{inner})
__load__()"""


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
                    f"Use one such as {', '.join(f'{path}::{name}' for name in near)}."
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

    def as_reference_for(self, path: Path, owner: str, name: str) -> Reference:
        """For the function `name` of the class `owner`, if any, in the file `path`."""
        root, target = root_of(path), ".".join(filter(None, [owner, name]))
        if bool(self.owner) != bool(owner):
            raise InputError(
                f"One of {target} and {self} is a method, and the other isn't."
                + advice(" Give {like} one of the same kind.")
            )
        if self.path == path and self.owner == owner and name in {self.name, *mentioned(self.node)}:
            raise InputError(
                f"{self} is or calls {target}, which would be compared with itself."
                + advice(" Give {like} another function.")
            )
        own, module = self.owner or self.name, importable_name(self.path)
        # The project's copy may stand somewhere else, so a path inside it is relative.
        file, folder = (
            os.path.relpath(place, root) if place.is_relative_to(root) else str(place)
            for place in (self.path, import_root(self.path))
        )
        # Under another root, its module's name may import the very file that it is compared with.
        is_importable = module and import_root(self.path) == import_root(path)
        names = f"vars(importlib.import_module({module!r}))" if is_importable else f"runpy.run_path({file!r})"
        top = own.partition(".")[0]
        inner = own.removeprefix(top)
        loading = LOADING.format(folder=folder, names=names, alias=REFERENCE_ALIAS, top=top, inner=inner)
        loading = f"{REFERENCE_ALIAS} = {own}" if self.path == path else loading
        return Reference(str(self), self.name, loading, ast.unparse(self.node))


def _functions_in(text: str) -> list[str]:
    """Name a file's functions, and then its methods, those of nested classes last."""
    names, scopes = [], [("", module_of(text).body)]
    for prefix, body in scopes:
        for node in run_on_import(body):
            if isinstance(node, Function):
                names.append(prefix + node.name)
            elif isinstance(node, ast.ClassDef):
                scopes.append((f"{prefix}{node.name}.", node.body))
    return list(dict.fromkeys(names))
