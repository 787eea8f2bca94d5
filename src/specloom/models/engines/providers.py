"""The providers whose models run on this machine."""

import os
from pathlib import Path

from specloom.models.engines import hub
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.provider import ModelChoice, OpenModel
from specloom.system.settings import cache_home


def is_model_path(name: str) -> bool:
    path = Path(os.path.expanduser(name))
    return os.path.exists(path) or path.suffix.lower() == ".gguf"


def open_local(choice: ModelChoice) -> EmbeddedModel:
    name, window, attempts, progress = choice.name, choice.window, choice.attempts, choice.progress
    store = cache_home() / "models"
    if not name:
        default = hub.choose_default(store, progress)
        file = hub.from_hub(default.repo, store, progress)
        return EmbeddedModel(file, f"local/{default.repo}", window, attempts, default.reason)
    if is_model_path(name):
        path = Path(os.path.expanduser(name))
        file = hub.from_folder(path, store, progress) if path.is_dir() else path
        return EmbeddedModel(file, f"local/{path.resolve().name}", window, attempts)
    return EmbeddedModel(hub.from_hub(name, store, progress), f"local/{name}", window, attempts)


def open_transformers(choice: ModelChoice) -> OpenModel:
    from specloom.models.engines.hf import TransformersModel

    return TransformersModel(os.path.expanduser(choice.name))
