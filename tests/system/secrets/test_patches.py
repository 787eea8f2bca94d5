"""A diff without its secret lines of context still gives the same file."""

import subprocess
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from specloom.python.codebase import Codebase
from specloom.system.secrets.patches import drop_secret_context

# What becomes of each line.
FATES = st.lists(st.sampled_from(["kept", "kept", "secret", "changed", "removed", "added"]), max_size=12)


@settings(max_examples=80)
@given(FATES, st.sampled_from(["", "\n"]))
def test_git_applies_it(fates, ending):
    old = [f"{fate} {number}" for number, fate in enumerate(fates) if fate != "added"]
    new = [
        f"{fate} {number}".replace("changed", "new") for number, fate in enumerate(fates) if fate != "removed"
    ]
    old, new = (("\n".join([*lines, "end"]) + ending).encode() for lines in (old, new))
    whole = Codebase(["a.py"], lambda path: old, changed={"a.py": new}).diff
    diff, lacks_context = drop_secret_context(whole, lambda text: "secret" in text)
    assert "secret" not in diff
    Path("a.py").write_bytes(old)
    options = ["--unidiff-zero"] if lacks_context else []
    subprocess.run(["git", "apply", "--allow-empty", *options], input=diff.encode(), check=True)
    assert Path("a.py").read_bytes() == new
