"""A reply to `fix` or `edit` is applied exactly, or refused with a reason."""

import random
import subprocess
from pathlib import Path

import pytest
from fakes import fenced

from specloom.edits.applying import read_reply
from specloom.edits.edits import UnusableReplyError
from specloom.edits.paths import ReplyContext
from specloom.python.codebase import Codebase

APP = "def limit():\n    return 10\n"
# A right edit, beside which nothing else may get lost.
MEND = f"app.py\n{fenced(APP.replace('10', '20'))}\n\n"
README = "# App\n\n## Usage\n\n```sh\nrun\n```\n\n## Licence\n\nMIT\n"
FILES = {
    "app.py": APP,
    "README.md": README,
    "site.ini": "[server]\nport = 80\n\n[mail]\nport = 80\n",
    "Makefile": "run:\n\tpython app.py 10\n",
    "hooks/post-build": "echo 10\n",
}


def applied(reply, files=FILES, keeps_doctests=True):
    data = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    asked = ReplyContext([*files, "notes"] if files is FILES else list(files), keeps_doctests=keeps_doctests)
    return read_reply(reply, Codebase(list(data), data.__getitem__, lambda path: "test" in path), asked)


def changed(*arguments, **options):
    return {path: data.decode() for path, data in applied(*arguments, **options).codebase.changed.items()}


def search(path, old, new):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (
            "README.md\n```markdown\n## Usage\n\nCall it, and then call it once more, for luck.\n```",
            "quote its",
        ),
        (f"README.md\n````markdown\n{README.replace('run', 'go')}````", "quote its"),
        ("hooks/post-build\n```sh\necho 20\n```", "quote its"),
        ("README.md\n```\n```", "is empty"),
        (
            "site.ini\n```ini\n------- SEARCH\n[mail]\n=======\n[post]\n+++++++ REPLACE\n```",
            "not part of an edit",
        ),
        ("new.ini\n```\n<<<<<<< ORIGINAL\na\n=======\nb\n>>>>>>> UPDATED\n```", "not part of an edit"),
        ("site.ini\n------- SEARCH\n[mail]\n=======\n[post]\n+++++++ REPLACE", "not part of an edit"),
        (
            "*** Begin Patch\n*** Update File: site.ini\n@@\n-[mail]\n+[post]\n*** End Patch",
            "not part of an edit",
        ),
        ("And add:\n\ndef other():\n    return 1", "not part of an edit"),
        (fenced("import os\n" + search("", "    return 20", "    return 30")), "not part of an edit"),
        ("NEW.md\n```markdown\nFirst:\n```sh\nrun\n```\nDone.\n```", "more backticks"),
        ("NEW.md\n```markdown\nFirst:\n```\nrun\n```\nDone.\n```", "more backticks"),
        ("```diff\n--- a/site.ini\n+++ b/site.ini\n@@ [server]\n+limit = 20\n```", "only adds lines"),
        ("```diff\n--- a/site.ini\n+++ b/site.ini\n@@ -1,0 +2 @@\n+limit = 20\n```", "only adds lines"),
        ("```diff\n--- /dev/null\n+++ b/site.ini\n@@ -0,0 +1 @@\n+limit = 20\n```", "only adds lines"),
        ("site.ini\n```diff\n@@ [mail]\n-port = 80\n+port = 25\n```", "2 times"),
        ("site.ini\n```diff\n@@\n-[mail]\n+[a]\n@@\n-[mail]\n+[b]\n```", "same lines"),
        (
            "--- a/site.ini\n+++ b/site.ini\n@@\n-[server]\n+[web]\nport = 80\n-[mail]\n",
            "not part of an edit",
        ),
        ("```diff\n--- a/site.ini\n+++ b/web.ini\n@@\n-[mail]\n+[web]\n```", "RENAME OLD NEW"),
        ("diff --git a/Makefile b/Makefile\nold mode 100644\nnew mode 100755", "can't be applied"),
        (search("site.ini", "port = 80", "port = 25"), "2 times"),
        (search("Makefile", "run:", "run:\n    make all"), "with tabs"),
        (search("app.py", "def limit():\nreturn 20", "def limit():\nreturn 30"), "indented otherwise"),
        (search("app.py", "    return 20", "    # ... existing code ...\n    return 30"), "left out"),
        ("In the settings:\n```ini\nlimit = 20\n```", "which file"),
        ("In the hook:\n```sh\necho 20\n```", "which file"),
        ("site.ini\nlimit = 20", "no edit below"),
        ("app.py\n```sh\nrun\n```", "marked `sh`"),
    ],
)
def test_a_reply_with_a_doubtful_part_is_refused_whole(rest, reason):
    with pytest.raises(UnusableReplyError, match=reason):
        applied(MEND + rest)


@pytest.mark.parametrize("code", ["TIMEOUT = 5", "return 30", "if x:\n    return (1"])
def test_python_for_no_file_is_refused(code):
    with pytest.raises(UnusableReplyError, match="which file"):
        applied(MEND + "Also:\n" + fenced(code), {"app.py": APP})


@pytest.mark.parametrize(
    "rest",
    [
        "Put this in helpers.py:\n" + fenced("def h():\n    return 1"),
        'Create conf.json with:\n```json\n{"a": 1}\n```',
        "app.py\n" + fenced("A = 1\n# b.py\nB = 1"),
    ],
)
def test_a_block_that_may_be_for_another_file_is_refused(rest):
    with pytest.raises(UnusableReplyError, match=r"which file|its own block"):
        applied(MEND + rest, {"app.py": APP, "b.py": ""})


@pytest.mark.parametrize("heading", ["**`App.limit`**", "Before/After"])
def test_a_heading_that_looks_like_a_path_makes_no_file(heading):
    assert list(changed(MEND.replace("app.py", heading), {"app.py": APP})) == ["app.py"]


def test_a_command_or_a_demo_in_a_block_of_its_own_is_named():
    reply = f"{MEND}Run:\n```sh\npytest -q\n```\nOr:\n{fenced('print(limit())')}"
    first, second = applied(reply, {"app.py": APP}).omissions
    assert ("`pytest -q`" in first.text, "`print(limit())`" in second.text) == (True, True)
    assert (first.needed, second.needed) == (False, False)


@pytest.mark.parametrize(
    ("reply", "path", "text"),
    [
        (f"NEW.md\n````markdown\n{README}````", "NEW.md", README),
        (f"NEW.md\n~~~\n{README}~~~", "NEW.md", README),
        ("page.html\n```\n<p>a &gt; b</p>\n```", "page.html", "<p>a &gt; b</p>\n"),
        ("**notes**\n```\nTo do.\n```", "notes", "To do.\n"),
        ("bin/run\n```sh\necho\n```", "bin/run", "echo\n"),
        ("pkg/__init__.py\n```python\n```", "pkg/__init__.py", ""),
        (f"README.md\n````\n{README}\nMore.\n````", "README.md", f"{README}\nMore.\n"),
        (search("hooks/post-build", "echo 10", "echo 20"), "hooks/post-build", "echo 20\n"),
        (
            "README.md\n" + fenced(search("", "```sh\nrun\n```", "```sh\ngo\n```")),
            "README.md",
            README.replace("run", "go"),
        ),
        (
            search("Makefile", "run:\n    python app.py 10", "run:\n    make\n    python app.py 20"),
            "Makefile",
            "run:\n\tmake\n\tpython app.py 20\n",
        ),
        (search("Makefile", "python app.py 10", "true"), "Makefile", "run:\n\ttrue\n"),
        (
            "site.ini\n```diff\n@@ -5 +5 @@\n-port = 80\n+port = 25\n```",
            "site.ini",
            "[server]\nport = 80\n\n[mail]\nport = 25\n",
        ),
    ],
)
def test_a_file_that_is_not_python_gets_just_what_the_reply_says(reply, path, text):
    assert changed(reply) == {path: text}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_text_file_keeps_its_encoding_and_line_endings(encoding, newline):
    old = f"café{newline}thé".encode(encoding)
    result = applied(search("menu.txt", "thé", "thé vert\npâté"), {"menu.txt": old})
    assert result.codebase.changed == {"menu.txt": f"café{newline}thé vert{newline}pâté".encode(encoding)}


def test_a_file_in_utf_16_is_refused():
    with pytest.raises(UnusableReplyError, match="UTF-16"):
        applied(search("menu.txt", "", "tea"), {"menu.txt": "café\n".encode("utf-16")})


def test_a_doctest_changes_only_where_that_is_allowed():
    code = 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2\n'
    reply = search("a.py", "    1", "    2")
    assert changed(reply, {"a.py": code}, keeps_doctests=False) == {"a.py": code.replace("1", "2")}
    with pytest.raises(UnusableReplyError, match="doctest"):
        applied(reply, {"a.py": code})


LIB = "import os\nfrom math import pow\n\n\ndef big():\n    return pow(max(1, 2), 2)\n\n\ndef here():\n    return os.sep\n"


@pytest.mark.parametrize(
    ("old", "new", "user", "reason"),
    [
        ("from math import pow", "", "", "`pow` would be gone, but `big`"),
        ("import os", "if TYPE_CHECKING:\n    import os", "", "`os` would be gone, but `here`"),
        ("import os", "import os\nfrom numpy import max", "", "new `max`"),
        ("import os", "import os\nfrom numpy import *", "", "new `max`"),
        ("import os", "import os\nos = 'linux'", "", "new `os`"),
        ("", "del os", "", "`os` would be gone"),
        ("", "def reset():\n    global os\n    os = None", "", "new `os`"),
        ("", "def pow(a, b):\n    return 0", "", "new `pow`"),
        ("def here():", "def there():", "from lib import here", "use.py still needs"),
        ("def here():", "def there():", "import lib as x\nx.here()", "use.py still needs"),
        ("def here():", "def there():", "from lib import *\nhere()", "use.py"),
        ("", "def sum(xs):\n    return 0", "from lib import *\nsum([])", "In use.py.*new `sum`"),
    ],
)
def test_quoted_lines_do_not_change_a_name_for_other_code(old, new, user, reason):
    with pytest.raises(UnusableReplyError, match=reason):
        applied(search("lib.py", old, new), {"lib.py": LIB, "use.py": user})


def test_a_name_may_be_bound_otherwise_where_its_old_binding_is_quoted():
    reply = search("lib.py", "from math import pow", "from operator import pow")
    assert changed(reply, {"lib.py": LIB}) == {"lib.py": LIB.replace("math", "operator")}


@pytest.mark.parametrize(("user", "stays"), [("", False), ("from lib import os", True)])
def test_an_import_goes_with_its_last_use_unless_another_module_takes_it(user, stays):
    text = changed(fenced("def here():\n    return '/'"), {"lib.py": LIB, "test_lib.py": user})["lib.py"]
    assert ("import os" in text) == stays


LINES = [
    *("a", "b", "", " ", "\tc", "```", "```python", "````", "-- x", "++ y", "-", "+", "---", "=======", "\f"),
    *(
        "@@ -1 +1 @@",
        "<<<<<<< SEARCH",
        ">>>>>>> REPLACE",
        "diff --git a/x b/x",
        "index 1..2",
        "a &gt; b",
        "é",
    ),
    *("\\ No newline at end of file", "...", "# ...", "use ```", "'''", "def f():"),
]


def random_text(chance, lines):
    return "\n".join(lines) + chance.choice(["\n", "\n", ""]) if lines else ""


@pytest.mark.parametrize("form", ["{}", "Here:\n```diff\n{}```\nDone.", "````\n{}````"])
def test_what_git_diff_writes_is_applied_exactly(form):
    chance, old, new = random.Random(form), {}, {}
    for number in range(60):
        path = chance.choice(["{}.md", "docs/a b {}.rst", "é{}.txt"]).format(number)
        lines = ["start", *chance.choices(LINES, k=chance.randint(1, 30))]
        if number % 10:
            old[path] = random_text(chance, lines)
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(1, len(lines))
            lines[at : at + chance.randint(0, 2)] = chance.choices(LINES, k=chance.randint(0, 2))
        new[path] = random_text(chance, lines)
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    Path("repo/docs").mkdir()
    for files, command in ((old, ["add", "."]), (new, ["add", "--intent-to-add", "."])):
        for path, text in files.items():
            Path("repo", path).write_text(text, encoding="utf-8")
        subprocess.run(["git", "-C", "repo", *command], check=True)
    diff = subprocess.run(["git", "-C", "repo", "diff"], check=True, capture_output=True).stdout.decode()
    assert changed(form.format(diff), old) == {
        path: text for path, text in new.items() if text != old.get(path)
    }
