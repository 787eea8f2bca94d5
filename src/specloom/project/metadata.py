"""What a project's settings files say of its layout. A broken file says nothing: its own tool reports it."""

import configparser
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

# In pytest's own order, each with the table that makes it pytest's. None: the file's name is enough.
PYTEST_FILES = {
    "pytest.toml": None,
    ".pytest.toml": None,
    "pytest.ini": None,
    ".pytest.ini": None,
    "pyproject.toml": ("tool", "pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}
# pytest, and what it imports.
PYTEST_PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
# Keys under [tool] in pyproject.toml.
SOURCE_FOLDERS = (
    ("setuptools", "package-dir", ""),
    ("setuptools", "packages", "find", "where"),
    ("hatch", "build", "sources"),
    ("hatch", "build", "targets", "wheel", "sources"),
    ("poetry", "packages", "from"),
    ("pdm", "build", "package-dir"),
    ("uv", "build-backend", "module-root"),
    ("maturin", "python-source"),
)
PACKAGE_PATHS = (("hatch", "build", "packages"), ("hatch", "build", "targets", "wheel", "packages"))
PACKAGE_NAMES = (
    ("setuptools", "packages"),
    ("setuptools", "packages", "find", "include"),
    ("poetry", "packages", "include"),
    ("flit", "module", "name"),
    ("uv", "build-backend", "module-name"),
)


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML or INI file's tables."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return parse_settings(path.name, path.read_text("utf-8"))
    return {}


def parse_settings(file_name: str, text: str) -> dict[str, Any]:
    """The tables in the text of a TOML or INI file."""
    with suppress(ValueError, RecursionError, configparser.Error):
        if file_name.endswith(".toml"):
            return tomllib.loads(text)
        parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
        parser.read_string(text)
        return {name: dict(section) for name, section in parser.items()}
    return {}


def changes_pytest_settings(file_name: str, old: str, new: str) -> bool:
    """Whether two different texts of a file differ for pytest."""
    if file_name not in PYTEST_FILES:
        return False
    keys = PYTEST_FILES[file_name]
    if not keys:
        return True
    before, after = (list(values_at(parse_settings(file_name, text), *keys)) for text in (old, new))
    return before != after


def values_at(settings: object, *keys: str) -> Iterator[object]:
    """The keys lead through tables, and through each item of a list."""
    if isinstance(settings, list):
        for item in settings:
            yield from values_at(item, *keys)
    elif not keys:
        yield settings
    elif isinstance(settings, dict) and keys[0] in settings:
        yield from values_at(settings[keys[0]], *keys[1:])


def strings_at(settings: object, *keys: str) -> list[str]:
    return [value for value in values_at(settings, *keys) if isinstance(value, str)]


def pytest_settings(folder: Path) -> dict[str, Any] | None:
    """None if pytest would go on to look in the folder above."""
    for name, keys in PYTEST_FILES.items():
        if os.path.isfile(folder / name):
            table = next(values_at(read_settings(folder / name), *keys or ["pytest"]), None if keys else {})
            if isinstance(table, dict):
                options = table.get("ini_options")
                return options if isinstance(options, dict) else table
    return None


def name_for_pytest(folder: Path, setting: str, label: str) -> str:
    """`test_LABEL`, unless the project's `python_files` or `python_functions` wants another form."""
    words = " ".join(strings_at(pytest_settings(folder), setting)).split()
    patterns = [
        word.removesuffix(".py") if "*" in word else f"{word}*"
        for word in words
        if not word.endswith(".py") or "*" in word
    ]
    usable = [pattern for pattern in patterns if re.fullmatch(r"\w*\*\w*", pattern)]
    if not usable or any(fnmatchcase(f"test_{label}", pattern) for pattern in patterns):
        return f"test_{label}"
    before, after = usable[0].split("*")
    return "_".join(filter(None, [before.removesuffix("_"), label, after.removeprefix("_")]))


def doctest_flags(folder: Path) -> tuple[str, ...]:
    """Those that the project's pytest gives its doctests. Where it runs them and names none, its default."""
    settings = pytest_settings(folder)
    named = " ".join(strings_at(settings, "doctest_optionflags")).split()
    if not named and runs_doctests(folder):
        return ("ELLIPSIS",)
    return tuple(named)


def runs_doctests(folder: Path) -> bool:
    return "--doctest-modules" in " ".join(strings_at(pytest_settings(folder), "addopts"))


def source_folders(project: Path) -> set[Path]:
    """Those that pytest or the build puts on the path."""
    tools, setup = read_settings(project / "pyproject.toml").get("tool"), read_settings(project / "setup.cfg")
    names = [name for keys in SOURCE_FOLDERS for name in strings_at(tools, *keys)]
    names += [str(Path(path).parent) for keys in PACKAGE_PATHS for path in strings_at(tools, *keys)]
    names += strings_at(setup, "options.packages.find", "where")
    for lines in strings_at(setup, "options", "package_dir"):
        names += [line.strip()[1:] for line in lines.splitlines() if line.strip().startswith("=")]
    for paths in strings_at(pytest_settings(project), "pythonpath"):
        with suppress(ValueError):
            names += [paths, *shlex.split(paths)]
    return {Path(os.path.normpath(project / name.strip())) for name in names}


def built_packages(project: Path) -> set[str]:
    """The dotted names of those that the build lists. A name may stand for all below it."""
    tools = read_settings(project / "pyproject.toml").get("tool")
    names = [name for keys in PACKAGE_NAMES for name in strings_at(tools, *keys)]
    names += [Path(path).name for keys in PACKAGE_PATHS for path in strings_at(tools, *keys)]
    return {name.replace("/", ".").rstrip(".*") for name in names}


def is_workspace_member(project: Path, top: Path) -> bool:
    """Of the uv workspace that `top` declares."""
    tables = list(values_at(read_settings(top / "pyproject.toml"), "tool", "uv", "workspace"))
    members, excluded = (map(os.path.normpath, strings_at(tables, key)) for key in ("members", "exclude"))
    path = project.relative_to(top).as_posix()
    return not any(fnmatchcase(path, pattern) for pattern in excluded) and any(
        fnmatchcase(path, pattern) and ("**" in pattern or pattern.count("/") == path.count("/"))
        for pattern in members
    )
