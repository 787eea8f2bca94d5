import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from specloom.core.errors import InputError, StorageError
from specloom.system.files import write_all, write_text

FILE, OTHER = Path("a.py"), Path("tests/test_a.py")
WRITERS = pytest.mark.parametrize(
    "write", [lambda: write_all({FILE: b"new"}, {FILE: b"old text"}), lambda: write_text(FILE, "new")]
)
# Adds lines as `--into` does: it reads, works, and writes unless the file has changed.
EDITOR = """
import sys
from pathlib import Path
from specloom.core.errors import InputError
from specloom.system.files import write_all

path, name = Path(sys.argv[1]), sys.argv[2]
print(flush=True)
sys.stdin.read()
number = 0
while number < 40:
    old = path.read_bytes() if path.exists() else None
    try:
        write_all({path: (old or b"") + f"{name}{number}\\n".encode()}, {path: old})
        number += 1
    except InputError:
        pass
"""


@pytest.fixture(autouse=True)
def old_file():
    FILE.write_text("old text")


def tree():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


def test_every_file_is_written_and_nothing_else_is_left():
    write_all({FILE: b"new", OTHER: b"test"}, {FILE: b"old text", OTHER: None})
    assert tree() == {"a.py": "new", "tests/test_a.py": "test"}
    assert OTHER.stat().st_mode == FILE.stat().st_mode


@pytest.mark.parametrize("expected", [{FILE: b"older"}, {FILE: None}, {OTHER: b""}, {Path(): None}])
def test_nothing_is_written_after_a_change(expected):
    with pytest.raises(InputError, match="changed while specloom worked"):
        write_all({FILE: b"new", OTHER: b"test"}, expected)
    assert (os.listdir(), FILE.read_text()) == (["a.py"], "old text")


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_processes_that_edit_one_file_lose_no_line(link):
    shared = second = Path("new/shared.py").absolute()
    if link:
        shared.parent.mkdir()
        shared.touch()
        link(shared, second := Path("linked.py"))
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    }
    editors = [
        subprocess.Popen([sys.executable, "-c", EDITOR, path, name], **pipes)
        for path, name in zip([shared, second] * 2, "abcd", strict=True)
    ]
    for editor in editors:
        with editor.stdout:
            editor.stdout.readline()
    for editor in editors:
        editor.stdin.close()
    assert [editor.wait() for editor in editors] == [0] * 4
    assert sorted(shared.read_text().split()) == sorted(f"{a}{n}" for a in "abcd" for n in range(40))


@WRITERS
def test_owner_and_mode_are_kept_and_the_time_moves_on(write):
    if os.getuid() == 0:
        os.chown(FILE, 4321, 8765)
    FILE.chmod(0o750)
    os.utime(FILE, (0, 0))
    before = FILE.stat()
    write()
    after = FILE.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    assert (FILE.read_text(), after.st_mtime > 0) == ("new", True)
    # Renamed into place, so no reader saw half of it.
    assert after.st_ino != before.st_ino


@WRITERS
def test_extended_attributes_are_kept(write):
    try:
        os.setxattr(FILE, "user.colour", b"red")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    write()
    assert os.getxattr(FILE, "user.colour") == b"red"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_still_lead_to_the_file(link):
    link(FILE, twin := Path("twin.py"))
    write_all({twin: b"new"}, {twin: b"old text"})
    assert tree() == {"a.py": "new", "twin.py": "new"}
    assert twin.samefile(FILE)


def failing(code):
    def call(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.skipif(os.getuid() != 0, reason="needs to make another user's file")
def test_a_file_that_we_could_not_give_back_to_its_owner_is_written_in_place(monkeypatch):
    os.chown(FILE, 4321, 8765)
    monkeypatch.setattr(os, "chown", failing(errno.EPERM))
    write_all({FILE: b"new"}, {})
    assert (tree(), FILE.stat().st_uid) == ({"a.py": "new"}, 4321)


def test_a_mounted_file_is_written_in_place(monkeypatch):
    monkeypatch.setattr(Path, "replace", failing(errno.EBUSY))
    write_all({FILE: b"new"}, {})
    assert tree() == {"a.py": "new"}


def test_a_deletion_that_fails_brings_back_those_before_it_and_leaves_no_folder(monkeypatch):
    Path("b.py").write_text("b")
    before, inode, rename = tree(), FILE.stat().st_ino, Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda old, new: (failing(errno.EIO) if old.name == "b.py" else rename)(old, new)
    )
    with pytest.raises(StorageError, match=r"b\.py"):
        write_all({Path("new/c.py"): b"c", FILE: None, Path("b.py"): None}, {})
    assert (Path("new").exists(), FILE.stat().st_ino) == (False, inode)
    assert tree() == before


@pytest.mark.parametrize(("link", "cause"), [(os.symlink, "is a link"), (os.link, "same file")])
def test_a_file_is_not_lost_by_deleting_its_other_name(link, cause):
    link(FILE, "twin.py")
    with pytest.raises(InputError, match=cause):
        write_all({FILE: b"new", Path("twin.py"): None}, {})
    assert tree() == {"a.py": "old text", "twin.py": "old text"}


def test_no_file_changes_if_one_does_not_fit():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(StorageError, match=r"test_a\.py"):
            write_all({FILE: b"new", OTHER: bytes(2 << 20)}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert tree() == {"a.py": "old text"}


def test_a_write_in_place_that_fails_is_undone_with_those_before_it(monkeypatch):
    os.link(FILE, "twin.py")
    Path("b.py").write_text("b")
    before, fsync = tree(), os.fsync

    def fills_the_disk(descriptor):
        (fsync if FILE.read_text() == "old text" else failing(errno.ENOSPC))(descriptor)

    monkeypatch.setattr(os, "fsync", fills_the_disk)
    with pytest.raises(StorageError, match="No space left"):
        write_all({OTHER: b"test", Path("b.py"): b"new", FILE: b"a longer new text"}, {})
    assert tree() == before
