"""What a change replaced, kept so that it can be put back byte for byte.

A source file may hold a password, and specloom's own folders shouldn't. So a file's old bytes are encrypted,
with its new bytes as the key. That costs `undo` nothing, since it only takes back a file that still holds
those. A deleted file has no new bytes, so only the folder's permissions protect its backup.
"""

import base64
import hashlib
import secrets
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specloom.system.files import Contents, missing_folders, mode_of


@dataclass(frozen=True)
class FileBackup:
    path: str
    # Of the file before and after the change. None stands for no file.
    old_digest: str | None
    new_digest: str | None
    # The mode and the encrypted bytes that it had before, and their salt.
    mode: int | None = None
    encrypted: str = ""
    salt: str = ""
    # Where it was renamed to. The bytes there are then the key.
    moved_to: str = ""

    @property
    def key_file(self) -> Path:
        return Path(self.moved_to or self.path)

    def decrypt(self, key: bytes | None) -> bytes | None:
        """Give the old bytes, from what `key_file` holds. Raises `ValueError` if they can't be had."""
        if self.old_digest is None:
            return None
        try:
            return zlib.decompress(_apply_key(base64.b64decode(self.encrypted), key, self.salt))
        except zlib.error as error:
            raise ValueError(f"The backup of {self.path} doesn't open.") from error


@dataclass(frozen=True)
class Backup:
    files: tuple[FileBackup, ...]
    # The folders that the change made.
    made_folders: tuple[str, ...]
    # Those that a file left, which went too if that emptied them, each with its mode.
    left_folders: dict[str, int]


def back_up(files: Contents, old: Contents, renames: Mapping[Path, Path], root: Path) -> Backup:
    """Describe what writing `files` in the project at `root` is about to replace."""
    backups = []
    for path, new_data in files.items():
        old_data = old[path]
        if old_data == new_data:
            continue
        name, digests = str(path.resolve()), (digest_of(old_data), digest_of(new_data))
        if old_data is None:
            backups.append(FileBackup(name, *digests))
            continue
        moved_to = renames.get(path)
        if moved_to and old[moved_to] == files[moved_to]:
            # It was there already, so it stays when the change is undone, and may be edited before that.
            moved_to = None
        salt = secrets.token_hex(16)
        encrypted = _apply_key(zlib.compress(old_data), files[moved_to or path], salt)
        text = base64.b64encode(encrypted).decode()
        backups.append(FileBackup(name, *digests, mode_of(path), text, salt, str(moved_to or "")))

    left_folders = {}
    for path in files:
        if files[path] is None:
            for folder in path.parents:
                if folder.is_relative_to(root) and folder != root and is_removable(folder):
                    left_folders[str(folder)] = mode_of(folder)
    return Backup(tuple(backups), tuple(map(str, missing_folders(files))), left_folders)


def is_removable(folder: Path) -> bool:
    """The folder that the user is in stays, since their shell would be left nowhere."""
    return folder.is_dir() and not Path.cwd().is_relative_to(folder)


def digest_of(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _apply_key(data: bytes, key: bytes | None, salt: str) -> bytes:
    """Encrypt or decrypt, with SHAKE-256 of the salt and the key as a stream cipher."""
    stream = hashlib.shake_256(salt.encode() + (key or b"")).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
