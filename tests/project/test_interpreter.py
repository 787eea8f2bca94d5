import base64
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from specloom.core.errors import InputError
from specloom.project.interpreters.discovery import Interpreter, find_interpreter

MINOR = f"3.{sys.version_info.minor}"
BASE = Path(sys.base_prefix, "bin", f"python{MINOR}").resolve()
SHIM = """#!/bin/sh
version=$(cat .python-version || sed -n 's/^python //p' .tool-versions)
exec "$PYENV_ROOT/versions/${PYENV_VERSION:-${version:-default}}/bin/python" "$@"
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CONDA", "POETRY", "PYENV", "UV_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    put("pyproject.toml", '[project]\nname = "My_App"')
    return Path.cwd()


def put(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)
    return Path(path).absolute()


def environment(folder):
    venv.create(folder, symlinks=True)
    return Path(folder).absolute() / "bin" / "python"


def planted(path, tmp_path):
    """A program that leaves a mark if it is ever started."""
    return put(path, f'#!/bin/sh\ntouch {tmp_path}/started\nexec {BASE} "$@"\n')


def poetry_name(root, name="my-app"):
    return f"{name}-{base64.urlsafe_b64encode(hashlib.sha256(bytes(root)).digest())[:8].decode()}"


def test_each_source_gives_way_to_those_before_it(root, tmp_path, monkeypatch):
    def found():
        each = find_interpreter(None, root)
        return each.environment or each.python, each.origin

    assert found() == (Path(sys.executable), "specloom's own Python")
    base = environment(tmp_path / "conda")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert found() == (base, "conda's base environment")
    put(".python-version", "mine\n")
    assert (environment(tmp_path / "pyenv/versions/mine"), ".python-version") == found()
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(tmp_path))
    assert (environment(tmp_path / f"{poetry_name(root)}-py{MINOR}"), "Poetry's environment") == found()
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda/envs/lab"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "lab")
    assert (environment(tmp_path / "conda/envs/lab"), "the active conda environment") == found()
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    assert (environment(tmp_path / "active"), "the active virtual environment") == found()
    environment("venv")
    assert found() == (root / "venv", "the project's venv")
    environment("uv-env")
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "uv-env")
    assert found() == (root / "uv-env", "UV_PROJECT_ENVIRONMENT")
    assert find_interpreter(base, root) == Interpreter(base, None, "the one that you named")


@pytest.mark.parametrize(("member", "is_used"), [("libs/a", True), ("libs/old", False), ("tools/a", False)])
def test_a_workspaces_members_share_its_environment(root, member, is_used):
    put("pyproject.toml", '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]')
    put(f"{member}/pyproject.toml")
    environment(".venv")
    assert find_interpreter(None, root / member).environment == (root / ".venv" if is_used else None)


def test_a_repositorys_environment_serves_the_projects_in_it(root):
    put(".git/HEAD")
    put("backend/pyproject.toml")
    environment(".venv")
    assert find_interpreter(None, root / "backend") == Interpreter(
        BASE, root / ".venv", "the project's ../.venv"
    )


@pytest.mark.parametrize("chosen", ["env", "env/bin/python", "env/bin/python3", "python", None])
def test_an_environment_in_the_clone_is_never_started(root, tmp_path, monkeypatch, chosen):
    environment("env").unlink()
    planted("env/bin/python", tmp_path)
    monkeypatch.setenv("PATH", f"{root}/env/bin:{os.defpath}")
    found = find_interpreter(chosen and Path(chosen), root)
    assert (found.python, found.environment, (tmp_path / "started").exists()) == (BASE, root / "env", False)


def test_a_conda_environment_in_the_clone_runs_under_a_python_outside(root, tmp_path, monkeypatch):
    put(".conda/conda-meta/history")
    put(f".conda/lib/python{MINOR}/site-packages/own.py")
    planted(".conda/bin/python", tmp_path)
    monkeypatch.setenv("CONDA_PREFIX", str(root / ".conda"))
    assert find_interpreter(None, root) == Interpreter(BASE, root / ".conda", "the active conda environment")
    Path(f".conda/lib/python{MINOR}").rename(".conda/lib/python3.99")
    with pytest.raises(InputError, match="no Python outside the project can stand in"):
        find_interpreter(None, root)


def test_an_environment_may_be_a_link_but_its_packages_may_not(root, tmp_path):
    environment(tmp_path / "kept")
    Path(".venv").symlink_to(tmp_path / "kept")
    assert find_interpreter(None, root) == Interpreter(BASE, tmp_path / "kept", "the project's .venv")
    packages = Path(f".venv/lib/python{MINOR}/site-packages")
    packages.rename(tmp_path / "private")
    packages.symlink_to(tmp_path / "private")
    assert find_interpreter(None, root).environment is None


def test_python_takes_an_environments_folder_or_a_version(root, tmp_path):
    python = environment(tmp_path / "pyenv/versions/3.20.1")
    for chosen in (python.parents[1], "../pyenv/versions/3.20.1/bin/python", "3.20"):
        assert find_interpreter(Path(chosen), root) == Interpreter(python, None, "the one that you named")


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ("absent", "not a program"),
        ("tools", "not a program"),
        ("tools/python", "lies in the project"),
        ("true", "didn't start Python"),
    ],
)
def test_python_that_cannot_be_used_is_refused(root, tmp_path, chosen, message):
    planted("tools/python", tmp_path)
    with pytest.raises(InputError, match=message):
        find_interpreter(Path(chosen), root)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("folder", ["shims", "bin"])
@pytest.mark.parametrize(
    ("file", "text", "variable", "version"),
    [
        ("README", "", "", "default"),
        (".python-version", "# ours\r\npinned\r\n", "", "pinned"),
        (".tool-versions", "nodejs 20\npython pinned # ours\n", "", "pinned"),
        ("mise.toml", '[tools]\npython = "pinned"', "", "pinned"),
        (".python-version", "pinned", "shell", "shell"),
    ],
)
def test_a_shim_gives_what_it_would_start_in_the_project(
    root, tmp_path, monkeypatch, folder, file, text, variable, version
):
    python = environment(tmp_path / "pyenv/versions" / version)
    shim = put(tmp_path / "pyenv" / folder / "python", SHIM)
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.defpath}")
    monkeypatch.setenv("PYENV_VERSION", variable)
    put(file, text)
    put("part/pyproject.toml")
    assert find_interpreter(Path("python"), root / "part") == Interpreter(
        python, None, "the one that you named"
    )


def test_a_link_in_the_clone_may_lead_only_to_python(root, tmp_path):
    Path("good").symlink_to(BASE)
    assert find_interpreter(root / "good", root).python == BASE
    Path("other").symlink_to(planted(tmp_path / "script", tmp_path))
    with pytest.raises(InputError, match="lies in the project"):
        find_interpreter(root / "other", root)
    assert not (tmp_path / "started").exists()


def test_a_wrapper_is_kept_for_what_it_sets_up(root, tmp_path):
    wrapper = put(tmp_path / "wrapper", f'#!/bin/sh\nGREETING=hi exec {BASE} "$@"\n')
    command = [find_interpreter(wrapper, root).python, "-c", "import os; print(os.environ['GREETING'])"]
    assert subprocess.check_output(command, text=True) == "hi\n"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".python-version", "../../work/own"),
        (".python-version", "{root}/own"),
        (".tool-versions", "python path:own"),
    ],
)
def test_a_pin_cannot_be_a_path(root, tmp_path, file, text):
    environment(tmp_path / "pyenv/versions/default")
    planted("own/bin/python", tmp_path)
    put(file, text.format(root=root))
    assert find_interpreter(None, root).python == Path(sys.executable)
    with pytest.raises(InputError, match="not a version's name"):
        find_interpreter(put(tmp_path / "pyenv/shims/python", SHIM), root)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("pin", "folder"),
    [
        ("3.12", "3.12.10"),
        ("3.12.9", "3.12.9"),
        ("3.1", None),
        ("system", None),
        ("3.7\n3.12.9", "3.12.9"),
        ("3.13", "cpython-3.13.2-linux-x86_64-gnu"),
        ("cpython@3.13", "cpython-3.13.2-linux-x86_64-gnu"),
        ("3.13t", "cpython-3.13.5+freethreaded-linux-x86_64-gnu"),
        ("pypy@3.12", "pypy-3.12.15-linux-x86_64-gnu"),
    ],
)
def test_a_pinned_version_is_looked_up_among_pyenvs_and_uvs(root, tmp_path, pin, folder):
    pythons = {name: put(tmp_path / f"pyenv/versions/{name}/bin/python") for name in ("3.12.9", "3.12.10")}
    for name in ("cpython-3.13.2", "cpython-3.13.5+freethreaded", "pypy-3.12.15"):
        name += "-linux-x86_64-gnu"
        pythons[name] = put(tmp_path / f"user/.local/share/uv/python/{name}/bin/python")
    put(".python-version", pin)
    assert find_interpreter(None, root).python == pythons.get(folder, Path(sys.executable))


def test_poetrys_settings_say_where_its_environments_lie(root, tmp_path, monkeypatch):
    name = poetry_name(root)
    monkeypatch.setenv("POETRY_CONFIG_DIR", str(tmp_path / "settings"))
    put(tmp_path / "settings/config.toml", 'cache-dir = "~/cache"')
    folder = tmp_path / "user/cache/virtualenvs"
    older, newer = (environment(folder / f"{name}-py{minor}") for minor in ("3.21", "3.20"))
    environment(folder / f"{poetry_name(root / 'other')}-py3.20")
    os.utime(older.parents[1], (0, 0))
    assert find_interpreter(None, root).python == newer
    put(folder / "envs.toml", f'[{name}]\nminor = "3.21"')
    assert find_interpreter(None, root).python == older
    put("poetry.toml", '[virtualenvs]\npath = "{cache-dir}/own"')
    own = environment(folder.with_name("own") / f"{name}-py{MINOR}").parents[1]
    assert find_interpreter(None, root) == Interpreter(BASE, own, "Poetry's environment")


@pytest.mark.parametrize(
    "text", ["[", "tool = 3\nproject = [1]", "[tool.uv]\nworkspace = {members = 1}", "\0"]
)
def test_broken_settings_are_passed_over(root, text):
    for name in ("pyproject.toml", "poetry.toml", ".python-version", "setup.cfg", "part/pyproject.toml"):
        put(name, text)
    Path("part/.venv").symlink_to(".venv")
    assert find_interpreter(None, root / "part").python == Path(sys.executable)
