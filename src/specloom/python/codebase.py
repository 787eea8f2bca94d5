"""A project's files as a value: reading them, changing them, and following imports between them."""

import difflib
import io
import posixpath
import tokenize
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from specloom.core.cached import cached_property
from specloom.core.patch import Patch
from specloom.python.line_changes import LineChange, applied, changes_between, lines_of
from specloom.python.scopes import Module
from specloom.python.syntax import unix_newlines

NO_FILE = "/dev/null"


@dataclass(frozen=True)
class Codebase:
    """Paths are relative to the project, with forward slashes."""

    originals: Sequence[str]
    read: Callable[[str], bytes]
    is_test: Callable[[str], bool] = lambda path: False
    # Why a file may be neither changed nor created. Empty where it may.
    refusal: Callable[[str], str] = lambda path: ""
    # Why a path is not among the files, though it may exist. Empty where nothing hides it.
    why_unseen: Callable[[str], str] = lambda path: ""
    # The files that differ from the originals or are new, and the originals that are gone.
    changed: Mapping[str, bytes] = field(default_factory=dict)
    deleted: frozenset[str] = frozenset()
    # For each of the changed files that was renamed, its original path, which is among the deleted ones.
    moved_from: Mapping[str, str] = field(default_factory=dict)
    # The bytes of an original file, without reading it. It is 0 where that isn't known.
    size: Callable[[str], int] = lambda path: 0

    @cached_property
    def paths(self) -> dict[str, None]:
        return dict.fromkeys(path for path in (*self.originals, *self.changed) if path not in self.deleted)

    @cached_property
    def sources(self) -> list[str]:
        """The Python files that aren't tests."""
        return [path for path in self.paths if path.endswith(".py") and not self.is_test(path)]

    @cached_property
    def original(self) -> "Codebase":
        return self.with_patch(Patch()) if self.changed or self.deleted else self

    @cached_property
    def unedited(self) -> "Codebase":
        """The original files, with those that were renamed under their new names."""
        if not self.moved_from:
            return self.original
        moved = {new: self.read(old) for new, old in self.moved_from.items()}
        return replace(self, changed=moved, deleted=frozenset(self.moved_from.values()).difference(moved))

    @property
    def patch(self) -> Patch:
        files = {**dict(sorted(self.changed.items())), **dict.fromkeys(sorted(self.deleted))}
        return Patch.from_bytes(files, tuple(sorted((old, new) for new, old in self.moved_from.items())))

    def files_at(self, path: str) -> list[str]:
        """List the file of this path, or all that are in the folder of this path."""
        if path in self.paths:
            return [path]
        return [file for file in self.paths if file.startswith(f"{path}/")]

    def data(self, path: str) -> bytes:
        return self.changed[path] if path in self.changed else self.read(path) if path in self.paths else b""

    def encoding(self, path: str) -> str:
        """Find a file's encoding. Latin-1 stands for any that is unknown, since it keeps every byte."""
        data = self.data(path)
        try:
            if path.endswith(".py"):
                return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            return "utf-8-sig" if data.decode().startswith("\ufeff") else "utf-8"
        except (SyntaxError, UnicodeDecodeError):
            return "latin-1"

    def text(self, path: str) -> str:
        return unix_newlines(self.data(path).decode(self.encoding(path), "replace"))

    def module(self, path: str) -> Module:
        return _module(self.text(path))

    def with_patch(self, patch: Patch) -> "Codebase":
        moved_from = {new: old for old, new in patch.renames}
        return replace(
            self, changed=patch.to_bytes(), deleted=frozenset(patch.deleted), moved_from=moved_from
        )

    def with_text(self, path: str, text: str, final_newline: bool | None = None) -> "Codebase":
        """Only lines that differ are written. Raises `UnicodeEncodeError` for what the file can't hold."""
        changes = changes_between(lines_of(self.text(path)), lines_of(text))
        return self.with_data(path, applied(self.data(path), changes, self.encoding(path), final_newline))

    def with_data(self, path: str, data: bytes) -> "Codebase":
        changed, moved_from = {**self.changed, path: data}, dict(self.moved_from)
        if path in self.original.paths and data == self.read(path):
            del changed[path]
            moved_from.pop(path, None)
        return replace(self, changed=changed, deleted=self.deleted - {path}, moved_from=moved_from)

    def without_file(self, path: str) -> "Codebase":
        changed = {other: data for other, data in self.changed.items() if other != path}
        moved_from = {new: old for new, old in self.moved_from.items() if new != path}
        deleted = self.deleted | {path} if path in self.original.paths else self.deleted
        return replace(self, changed=changed, deleted=deleted, moved_from=moved_from)

    def with_file_moved(self, old: str, new: str) -> "Codebase":
        origin = self.moved_from.get(old, old)
        moved = self.without_file(old).with_data(new, self.data(old))
        if origin in moved.deleted and new not in self.original.paths:
            return replace(moved, moved_from={**moved.moved_from, new: origin})
        return moved

    def changes_in(self, path: str) -> list[LineChange]:
        return list(_changes_between_texts(self.unedited.text(path), self.text(path)))

    def new_lines(self, path: str) -> list[range]:
        """The numbers of each change's lines as the file is now. A deletion has the lines around it."""
        spans, shift = [], 0
        for each in self.changes_in(path):
            start = each.start + shift
            spans.append(range(start + 1, start + len(each.lines) + 1) or range(max(1, start), start + 2))
            shift += len(each.lines) - (each.end - each.start)
        return spans

    @cached_property
    def diff(self) -> str:
        """As `git apply` and `patch -p1` take it, with each line's own ending."""
        renamed = {new: old for new, old in self.moved_from.items() if old in self.deleted}
        # Only git's headers can tell of a file that moves or is empty. They go with all files or none.
        has_headers = bool(self.deleted) or not all(self.changed.values())
        lines: list[bytes] = []
        for path in sorted({*self.changed, *self.deleted}.difference(renamed.values())):
            lines += self._diff_of(renamed.get(path, path), path, has_headers)
        ended = (
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
        )
        return b"".join(ended).decode(errors="surrogateescape")

    def _diff_of(self, old_path: str, new_path: str, has_header: bool) -> list[bytes]:
        old_name, new_name = f"a/{old_path}", f"b/{new_path}"
        header = [f"diff --git {old_name} {new_name}"]
        if old_path != new_path:
            header += [f"rename from {old_path}", f"rename to {new_path}"]
        elif old_path not in self.original.paths:
            header, old_name = [*header, "new file mode 100644"], NO_FILE
        elif new_path in self.deleted:
            header, new_name = [*header, "deleted file mode 100644"], NO_FILE
        old = io.BytesIO(self.original.data(old_path)).readlines()
        new = io.BytesIO(self.data(new_path)).readlines()
        lines = [f"{line}\n".encode() for line in header] if has_header else []
        lines += difflib.diff_bytes(difflib.unified_diff, old, new, old_name.encode(), new_name.encode())
        return lines

    def module_name(self, path: str) -> str:
        """The shortest that imports it. Empty where none does."""
        names = [name for name, paths in self._homes.items() if path in paths]
        return min(
            (each for each in names if all(map(str.isidentifier, each.split(".")))), key=len, default=""
        )

    def file_of(self, module: str, importer: str = "") -> str:
        """The file that `importer` gets by importing `module`. Empty for one outside the project."""
        dots, parts = len(module) - len(module.lstrip(".")), list(filter(None, module.split(".")))
        if dots:
            stem = posixpath.normpath(posixpath.join(importer, *[".."] * dots, *parts))
            files = map(posixpath.normpath, (f"{stem}/__init__.py", f"{stem}.py"))
            return next((path for path in files if path in self.paths), "")
        return max(
            self._homes.get(module, ()),
            key=lambda path: (len(posixpath.commonpath([path, importer])), -len(path)),
            default="",
        )

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        """Any folder that is no package may be on the path."""
        homes = defaultdict(list)
        for path in (path for path in self.paths if path.endswith(".py")):
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for at in range(len(parts)):
                if not at or "/".join([*parts[:at], "__init__.py"]) not in self.paths:
                    homes[".".join(parts[at:])].append(path)
        return homes


NO_FILES = Codebase((), lambda path: b"")


@lru_cache(maxsize=128)
def _module(text: str) -> Module:
    return Module(text)


@lru_cache(maxsize=32)
def _changes_between_texts(old: str, new: str) -> tuple[LineChange, ...]:
    """Each step of the pipeline asks for these, and a long file with distant changes is slow to compare."""
    return tuple(changes_between(lines_of(old), lines_of(new)))
