"""A copy of a project without its secrets, which is all that programs and prompts ever see of it."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from specloom.core.errors import InputError
from specloom.files import scratch_folder, writing_to
from specloom.project.layout import is_marked

MAX_FILES = 20_000
MAX_BYTES = 200 << 20
LARGEST_FILE = 32 << 20
SECRETS = (
    "*.env env.* *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.tfstate* *.tfvars id_rsa*"
    " id_dsa* id_ecdsa*"
    " id_ed25519* *secret* *credential* *password* *api?key* *apikey* token token.* service?account*"
    " local_settings.py"
)
SECRET = re.compile("|".join(map(fnmatch.translate, SECRETS.split())), re.IGNORECASE)
# Code may be about passwords without holding one.
SECRET_MODULES = {"secrets.py", "secret.py", "credentials.py", "local_settings.py"}
SKIPPED_FOLDERS = {
    "__pycache__",
    "node_modules",
    "site-packages",
    "secret",
    "secrets",
    "credential",
    "credentials",
}
SKIPPED_AT_THE_TOP = {"build", "dist", "htmlcov"}


@dataclass(frozen=True)
class Snapshot:
    root: Path
    folder: Path
    # Relative to either.
    files: tuple[Path, ...]
    withheld: tuple[Path, ...]
    fingerprint: str

    @cached_property
    def sources(self) -> dict[Path, str]:
        """For searching, not for editing: a byte that isn't UTF-8 is replaced."""
        return {
            path: (self.folder / path).read_text("utf-8-sig", "replace")
            for path in self.files
            if path.suffix == ".py"
        }


def is_secret(name: str) -> bool:
    if name.startswith(".") or name.lower() in SECRET_MODULES:
        return True
    return not name.endswith(".py") and bool(SECRET.match(name))


@contextmanager
def snapshot_of(root: Path, needed: tuple[Path, ...] = (), whole: bool = False) -> Iterator[Snapshot]:
    """`whole`: the user named this very folder, so it counts as a project even if nothing marks it."""
    files, withheld, size = {path.relative_to(root) for path in needed if path.is_file()}, [], 0
    for path in _walk(root, whole or is_marked(root)):
        real = path.resolve()
        if not (real.is_relative_to(root) and real.is_file() and os.access(real, os.R_OK)):
            continue
        if is_secret(path.name) or (path != real and any(map(is_secret, real.relative_to(root).parts))):
            withheld.append(path.relative_to(root))
        elif (length := real.stat().st_size) <= LARGEST_FILE:
            files.add(path.relative_to(root))
            size += length
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"{root} holds over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB, too much to copy"
                " for each check."
                " Put a pyproject.toml in the folder of the part that you are working on."
            )
    with scratch_folder() as folder:
        summed = hashlib.sha256()
        with writing_to(folder):
            for path in sorted(files):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data := (root / path).read_bytes())
                summed.update(os.fsencode(path) + hashlib.sha256(data).digest())
        yield Snapshot(root, folder, tuple(sorted(files)), tuple(withheld), summed.hexdigest()[:32])


def _walk(root: Path, marked: bool) -> Iterator[Path]:
    """A folder that nothing marks as a project may be anything, so only its code is taken."""
    for name, folders, files in os.walk(root):
        here = Path(name)
        folders[:] = [each for each in folders if _is_wanted(here / each, here == root, marked)]
        yield from (here / each for each in files if marked or here != root or each.endswith(".py"))


def _is_wanted(folder: Path, at_the_top: bool, marked: bool) -> bool:
    if folder.name.startswith(".") or folder.name.lower() in SKIPPED_FOLDERS:
        return False
    if os.path.exists(folder / "__init__.py"):
        return True
    if at_the_top and (folder.name in SKIPPED_AT_THE_TOP or not (marked or folder.name in ("test", "tests"))):
        return False
    return not (os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta"))
