"""The providers whose models run on this machine."""

import os
from pathlib import Path

from specloom.models.engines import hub
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.engines.hardware import check_cpu
from specloom.models.engines.selection import select_engine
from specloom.models.provider import ModelChoice, OpenModel
from specloom.system.settings import open_cache_home

DEFAULT_WINDOW = 4096


def is_model_path(name: str) -> bool:
    path = Path(os.path.expanduser(name))
    return os.path.exists(path) or path.suffix.lower() == ".gguf"


def open_local(choice: ModelChoice) -> EmbeddedModel:
    check_cpu()
    name, progress, window = choice.name, choice.progress, choice.window or DEFAULT_WINDOW
    store, reason = open_cache_home() / "models", ""
    if not name:
        default = hub.choose_default(store, progress)
        name, reason = default.repo, default.reason
        file = hub.from_hub(name, store, progress)
    elif is_model_path(name):
        path = Path(os.path.expanduser(name))
        name, file = path.resolve().name, hub.from_folder(path, store, progress) if path.is_dir() else path
    else:
        file = hub.from_hub(name, store, progress)
    selection = select_engine(choice.engine, file, window, choice.attempts, store, progress)
    return EmbeddedModel(selection, f"local/{name}", window, choice.attempts, reason)


def open_transformers(choice: ModelChoice) -> OpenModel:
    from specloom.models.engines.hf import TransformersModel

    return TransformersModel(os.path.expanduser(choice.name))
