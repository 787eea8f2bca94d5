"""From MODULE:NAME to the object. The module may be in the current folder."""

import difflib
import importlib
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from specloom.core.errors import InputError
from specloom.system.plugins.faults import blamed_on, package_of


class CurrentFolderFinder:
    """Finds a module that the user named in the current folder, and those that it imports from there.

    On `sys.path`, even at its end, the folder would also answer every library's optional imports, and offer
    its `*.dist-info` folders as installed packages. It may be a cloned repository.
    """

    def __init__(self) -> None:
        self.named: dict[str, str] = {}
        self._found: dict[str, str] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        callers = (package_of(frame) for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next((each for each in callers if each != "importlib"), "")
        folder = self.named.get(name) or self._found.get(importer)
        if path is None and folder and (spec := PathFinder.find_spec(name, [folder])):
            self._found[name] = folder
            return spec
        return None


_finder = CurrentFolderFinder()


def resolve(reference: str) -> object:
    module_name, _, name = reference.partition(":")
    parts = [*module_name.split("."), *name.split(".")]
    if module_name.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise InputError(
            f"{reference!r} is not MODULE:NAME. Write it as you would import it: mine:thing for"
            " `thing` in mine.py, or lab.mine:thing for lab/mine.py."
        )
    found: object = (module := _imported(module_name))
    with blamed_on(f"Reading {reference}"):
        for part in name.split("."):
            if not hasattr(found, part):
                raise _no_such_name(module, name, difflib.get_close_matches(part, dir(found), n=1))
            found = getattr(found, part)
    return found


def _imported(name: str) -> ModuleType:
    if _finder not in sys.meta_path:
        # Last, so that the standard library and whatever is installed come first.
        sys.meta_path.append(_finder)
    _finder.named[name.partition(".")[0]] = str(Path.cwd())
    # The file may have been written since this process last listed the folder.
    importlib.invalidate_caches()
    with blamed_on(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            nearest = difflib.get_close_matches(name, _modules_here() - {name}, n=1)
            remedy = f"Did you mean {nearest[0]}?" if nearest else "Install it, or run this in its folder."
            raise InputError(
                f"There is no module {name}, installed or in {Path.cwd()}. {_if_hidden(name) or remedy}"
            ) from error


def _no_such_name(module: ModuleType, name: str, nearest: list[str]) -> InputError:
    remedy = f"Did you mean {nearest[0]}?" if nearest else "Define it there."
    return InputError(f"The module {module.__name__} has no {name}. {_if_hidden(module.__name__) or remedy}")


def _modules_here() -> set[str]:
    return {each.name for each in pkgutil.iter_modules([str(Path.cwd())])}


def _if_hidden(module_name: str) -> str:
    """`test`, `code` and `select` are likely names for a file, and all are in the standard library."""
    top = module_name.partition(".")[0]
    ours = PathFinder.find_spec(top, [str(Path.cwd())])
    taken = getattr(sys.modules.get(top), "__spec__", None)
    if ours and ours.origin and taken and taken.origin != ours.origin:
        return f"Python's own or an installed {top} comes before {ours.origin}. Rename that one."
    return ""
