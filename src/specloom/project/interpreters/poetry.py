"""Where Poetry keeps a project's environment. Asking Poetry would load the project's plug-ins."""

import base64
import hashlib
import os
import re
from pathlib import Path

from platformdirs import user_cache_path, user_config_path

from specloom.project.metadata import read_settings, strings_at


def poetry_environment(root: Path) -> Path | None:
    """The one that `poetry env use` chose, else the newest."""
    folder, name = _environments_folder(root), _environment_name(root)
    if not os.path.isdir(folder):
        return None
    made = [
        entry for entry in folder.glob("*-py3.*") if entry.name.startswith(f"{name}-py") and entry.is_dir()
    ]
    chosen = [f"{name}-py{minor}" for minor in strings_at(read_settings(folder / "envs.toml"), name, "minor")]
    return max(made, key=lambda each: (each.name in chosen, each.stat().st_mtime), default=None)


def _environment_name(root: Path) -> str:
    project = read_settings(root / "pyproject.toml")
    names = [*strings_at(project, "project", "name"), *strings_at(project, "tool", "poetry", "name")]
    normalised = re.sub(r"[-_.]+", "-", names[0] if names else "non-package-mode").lower()
    name = re.sub(r'[\s$`!*@"\\]', "_", normalised)[:42]
    digest = hashlib.sha256(os.fsencode(root.resolve())).digest()
    return f"{name}-{base64.urlsafe_b64encode(digest).decode()[:8]}"


def _environments_folder(root: Path) -> Path:
    own_folder = Path(os.environ.get("POETRY_CONFIG_DIR") or user_config_path("pypoetry"))
    files = [read_settings(root / "poetry.toml"), read_settings(own_folder / "config.toml")]

    def setting(*keys: str) -> str | None:
        variable = "_".join(("poetry", *keys)).replace("-", "_").upper()
        return os.environ.get(variable) or next(iter(strings_at(files, *keys)), None)

    cache = setting("cache-dir") or str(user_cache_path("pypoetry"))
    folder = setting("virtualenvs", "path") or "{cache-dir}/virtualenvs"
    return root / os.path.expanduser(folder.replace("{cache-dir}", cache))
