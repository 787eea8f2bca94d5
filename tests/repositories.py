"""Small git repositories on disk."""

import os
import subprocess
from pathlib import Path

SETTINGS = (
    "user.name=a",
    "user.email=a@example.invalid",
    "init.defaultBranch=main",
    "protocol.file.allow=always",
)


def git(*arguments, check=True):
    options = [part for setting in SETTINGS for part in ("-c", setting)]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    result = subprocess.run(["git", *options, *arguments], env=environment, capture_output=True, check=check)
    return result.stdout.decode().strip()


def write(files):
    """Write each file, or delete it where its text is None."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Path(name).unlink()
        else:
            Path(name).write_bytes(text.encode() if isinstance(text, str) else text)


def commit(files):
    """Commit these files, in a new repository if the current folder has none."""
    write(files)
    if not Path(".git").exists():
        git("init")
    git("add", "--all")
    git("commit", "--allow-empty", "--message", "a change")
    return git("rev-parse", "HEAD")
