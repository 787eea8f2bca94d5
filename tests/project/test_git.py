"""Reading what has changed from git, which must run nothing of the repository's and change nothing."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest
from repositories import commit, git, write

from specloom.core.errors import InputError
from specloom.pipeline.review.request import ReviewRequest, read_diff


def changes(ref="", *files):
    """Each changed file's old bytes, or else why they can't be had."""
    diff = read_diff(ReviewRequest(ref, list(map(Path, files))))
    return {os.path.relpath(file.path, diff.repository): file.obstacle or file.old for file in diff.changed}


def state_of_tree():
    paths = [Path(), *Path().rglob("*")]
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mtime_ns) for path in paths}


def touch(*names):
    for name in names:
        os.utime(name, (1, 1))


def test_edited_added_deleted_and_renamed_files_are_found_whether_staged_or_not():
    commit({name: name for name in ("edited", "staged", "deleted", "renamed", "saved", "unlisted", "undone")})
    write(
        {"edited": "2", "staged": "2", "undone": "2", "new/file.py": "", "deleted": None, ".gitignore": "*.o"}
    )
    git("add", "staged", "undone", ".gitignore")
    git("mv", "renamed", "other")
    git("rm", "--cached", "unlisted")
    write(
        {"undone": "undone", "ignored.o": "", "__pycache__/a.pyc": "", "e/pyvenv.cfg": "", "e/lib/a.py": ""}
    )
    touch("saved")
    kept = {name: name.encode() for name in ("edited", "staged", "deleted", "renamed")}
    assert changes() == {**kept, "other": None, "new/file.py": None, ".gitignore": None}


@pytest.mark.parametrize(
    "name", ["a b.py", "-x.py", 'q"\n.py', "é*.py", ":(top)x.py", os.fsdecode(b"\xff.py")]
)
def test_any_file_name_will_do(name):
    commit({name: "old"})
    write({name: "new"})
    assert changes() == changes(name) == {name: b"old"}


def test_nothing_that_the_repository_configures_runs_and_nothing_is_written(tmp_path):
    attributes = "*.py filter=a=b diff=shown\n*.txt filter=long\n"
    commit({"a.py": "x = 1\n", "b.py": "y = 1\n", "c.txt": "", ".gitattributes": attributes})
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    program.chmod(0o755)
    keys = "filter.a=b.clean filter.a=b.smudge filter.long.process diff.shown.textconv diff.shown.command"
    for key in (*keys.split(), "diff.external", "core.fsmonitor", "core.pager"):
        git("config", key, str(program))
    git("config", "filter.a=b.required", "true")
    for hook in ("post-index-change", "reference-transaction"):
        shutil.copy(program, f".git/hooks/{hook}")
    write({"a.py": "x = 2\n"})
    touch("b.py", "c.txt")
    before = state_of_tree()
    assert changes() == changes("main") == {"a.py": b"x = 1\n"}
    assert state_of_tree() == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("attributes", ["", "* text eol=crlf\n"])
def test_a_checkout_with_other_line_endings_is_no_change(attributes):
    commit({"a.py": "x = 1\n", "b.py": "y = 1\n", ".gitattributes": attributes})
    git("config", "core.autocrlf", "false" if attributes else "true")
    write({"a.py": "x = 1\r\n", "b.py": "y = 2\r\n"})
    assert changes() == {"b.py": b"y = 1\r\n"}


def test_a_large_file_store_gives_no_pointer_as_old_data():
    pointer = (
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(b'data').hexdigest()}\n"
    )
    commit({"same.bin": pointer, "other.bin": pointer, ".gitattributes": "*.bin filter=lfs\n"})
    git("config", "filter.lfs.clean", "false")
    write({"same.bin": "data", "other.bin": "other data"})
    assert changes() == {"other.bin": "git stores it through a filter, which specloom doesn't run"}


def test_links_and_submodules_are_named_and_never_followed(tmp_path):
    git("init", "inner")
    git("-C", "inner", "commit", "--allow-empty", "--message", "first")
    for name in ("kept", "moved"):
        Path(name).symlink_to("a")
    commit({"folder/a.py": "old"})
    git("-C", "inner", "commit", "--allow-empty", "--message", "second")
    for name in ("kept", "moved"):
        Path(name).unlink()
    Path("kept").symlink_to("a")
    Path("moved").symlink_to("b")
    shutil.move("folder", tmp_path / "elsewhere")
    Path("folder").symlink_to(tmp_path / "elsewhere")
    assert changes() == {
        "inner": "it is a submodule",
        "moved": "it was a symbolic link",
        "folder": None,
        "folder/a.py": "its folder is now a symbolic link",
    }


def test_a_branch_is_compared_where_the_two_parted_and_a_commit_as_it_is():
    commit({"a": "1", "b": "1"})
    git("branch", "feature")
    tip = commit({"b": "2"})
    git("checkout", "feature")
    commit({"a": "2"})
    assert (changes(), changes("main"), changes(tip)) == ({}, {"a": b"1"}, {"a": b"1", "b": b"2"})


def test_before_the_first_commit_every_file_is_new():
    git("init")
    write({"a.py": "", "b.py": ""})
    git("add", "a.py")
    assert changes() == {"a.py": None, "b.py": None}


def test_a_ref_is_told_from_a_file():
    commit({"a.py": "", "gone.py": "", "docs/index.md": ""})
    git("branch", "docs")
    write({"gone.py": None})
    for first in ("a.py", "gone.py", "./docs"):
        diff = read_diff(ReviewRequest(first))
        assert (diff.ref, diff.wanted) == ("HEAD", [Path(first).resolve()])
    diff = read_diff(ReviewRequest("docs"))
    assert (diff.ref, diff.is_partial, "write ./docs" in diff.notes[0]) == ("docs", False, True)


def test_a_hook_of_a_linked_worktree_finds_the_project_in_a_subfolder(tmp_path, monkeypatch):
    commit({"api/pyproject.toml": "", "api/a.py": "old", "web/app.js": "old"})
    git("worktree", "add", str(tmp_path / "linked"))
    monkeypatch.chdir(tmp_path / "linked")
    write({"api/a.py": "new", "web/app.js": "new"})
    monkeypatch.setenv("GIT_DIR", git("rev-parse", "--absolute-git-dir"))
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index.lock")
    for folder in (".", "api"):
        monkeypatch.chdir(folder)
        diff = read_diff(ReviewRequest())
        assert (diff.root, diff.notes) == (
            tmp_path / "linked/api",
            ["Not reviewed: 1 changed file outside the project api."],
        )
        assert changes() == {"api/a.py": b"old", "web/app.js": b"old"}


def test_a_conflict_is_refused_until_its_markers_are_gone():
    commit({"a.py": "1\n"})
    git("branch", "other")
    commit({"a.py": "2\n"})
    git("checkout", "other")
    commit({"a.py": "3\n"})
    git("merge", "main", check=False)
    with pytest.raises(InputError, match=r"merge conflict in a\.py\. Resolve it"):
        changes()
    write({"a.py": "4\n"})
    assert changes() == {"a.py": b"3\n"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mian"], "no commit, branch or file mian. `git branch --all`"),
        (["--output=x"], "no commit, branch or file --output=x"),
        (["main...HEAD"], "is a range.*Give main"),
        (["main", "b.py"], "There is no b.py"),
        (["main", ".."], "is outside"),
    ],
)
def test_bad_arguments_get_a_remedy(arguments, message):
    commit({"a.py": ""})
    with pytest.raises(InputError, match=message):
        changes(*arguments)


def test_outside_a_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    with pytest.raises(InputError, match=r"not in a git repository.*git init"):
        changes()


def test_a_shallow_or_partial_clone_says_what_to_fetch_and_fetches_nothing(tmp_path, monkeypatch):
    commit({"a": "1"})
    git("branch", "old")
    commit({"a": "2"})
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "--depth=1", "--no-single-branch", Path.cwd().as_uri(), str(tmp_path / "shallow"))
    git("clone", "--filter=blob:none", Path.cwd().as_uri(), str(tmp_path / "partial"))
    monkeypatch.chdir(tmp_path / "shallow")
    for ref in ("HEAD~1", "origin/old"):
        with pytest.raises(InputError, match=r"shallow clone.*git fetch --unshallow"):
            changes(ref)
    with pytest.raises(InputError, match="Did you mean origin/old"):
        changes("old")
    monkeypatch.chdir(tmp_path / "partial")
    before = state_of_tree()
    with pytest.raises(InputError, match=r"partial clone.*git diff"):
        changes("HEAD~1")
    assert state_of_tree() == before
