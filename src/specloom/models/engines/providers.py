"""The providers whose models run on this machine."""

import os
from pathlib import Path

from specloom.models.engines import hub
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.engines.engine import EngineSettings
from specloom.models.engines.hardware import check_cpu
from specloom.models.engines.reasoning import reasoning_room_for
from specloom.models.engines.selection import select_engine
from specloom.models.provider import ModelChoice, OpenModel
from specloom.system.settings import open_cache_home

DEFAULT_WINDOW = 4096


def is_model_path(name: str) -> bool:
    path = Path(os.path.expanduser(name))
    return os.path.exists(path) or path.suffix.lower() == ".gguf"


def open_local(choice: ModelChoice) -> EmbeddedModel:
    check_cpu()
    name, progress = choice.name, choice.progress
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
    settings = _engine_settings(choice)
    selection = select_engine(choice.engine, file, settings, store, progress)
    return EmbeddedModel(selection, f"local/{name}", settings, reason)


def _engine_settings(choice: ModelChoice) -> EngineSettings:
    reasoning_room = reasoning_room_for(choice.reasoning_effort)
    window = choice.window or DEFAULT_WINDOW + reasoning_room
    # Attempts side by side take much more memory, and so long that the start doesn't matter.
    keep_seconds = choice.keep_loaded if choice.attempts == 1 else 0
    return EngineSettings(window, choice.attempts, reasoning_room, keep_seconds)


def open_transformers(choice: ModelChoice) -> OpenModel:
    from specloom.models.engines.hf import TransformersModel

    return TransformersModel(os.path.expanduser(choice.name), reasoning_room_for(choice.reasoning_effort))
