"""What `solve` and `bench` both set up from the settings: a cached model, the options and the stages."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from specloom import prompts
from specloom.config import Settings, cache_home
from specloom.core.errors import InputError
from specloom.core.exchange import ModelInfo
from specloom.core.options import Options
from specloom.core.ports import Model, Progress
from specloom.models.cache import CachedModel, ReplyCache
from specloom.models.registry import open_model
from specloom.stages.asking import Stage
from specloom.stages.strategies import stages_of

# These never ask for anything but code, so a model that can't chat can follow them.
CODE_ONLY = ("direct", "best-of-n", "auto")


@dataclass(frozen=True)
class Method:
    """A model and a way of using it."""

    model: CachedModel
    strategy: str
    stages: Sequence[Stage]
    options: Options

    def for_manifest(self) -> dict[str, Any]:
        info = self.model.info
        model = {"model": info.name, "server": info.server, "window": info.window}
        return {**model, "strategy": self.strategy, **vars(self.options), "prompts": prompts.fingerprint()}


def connect(
    model: str | Model, settings: Settings, slots: int, progress: Progress, stack: ExitStack
) -> CachedModel:
    if isinstance(model, str):
        same_service = model.partition("/")[0] == settings.model.partition("/")[0]
        model = open_model(
            model, settings.base_url if same_service else None, settings.window, slots, progress
        )
        stack.callback(model.close)
    if settings.no_cache:
        return CachedModel(model, None)
    cache = ReplyCache(cache_home() / "replies.sqlite")
    stack.callback(cache.close)
    return CachedModel(model, cache)


def method_for(
    model: CachedModel, strategy: str | Sequence[Stage] | None, default: str, settings: Settings
) -> Method:
    skip = frozenset(settings.skip)
    options = Options(
        temperature=settings.temperature or 0.0,
        resample_temperature=settings.temperature or Options.resample_temperature,
        rounds=settings.rounds,
        skip=skip,
        completion=_uses_completion(model.info, settings),
        max_output=settings.max_output,
        max_calls=settings.max_calls,
        max_tokens=settings.max_tokens,
        max_seconds=settings.max_seconds,
    )
    if strategy and not isinstance(strategy, str):
        name = "+".join(getattr(stage, "__name__", type(stage).__name__) for stage in strategy)
        return Method(model, f"custom:{name}", strategy, options)
    strategy = settings.strategy or default
    if options.completion and strategy not in CODE_ONLY:
        raise InputError(
            f"{strategy} talks with the model, so it needs --prompting chat and a model that chats."
        )
    return Method(model, strategy, stages_of(strategy, skip), options)


def _uses_completion(info: ModelInfo, settings: Settings) -> bool:
    if settings.prompting == "completion" and not info.continues_text:
        raise InputError(f"{info.name} can't continue raw text. Leave out --prompting completion.")
    if settings.prompting == "chat" and not info.chats:
        raise InputError(f"{info.name} has no chat template. Use --prompting completion.")
    return settings.prompting == "completion" or not info.chats


def split_arguments(model: str | Model | None, strategy: str | Sequence[Stage] | None) -> dict[str, object]:
    """A model or a strategy that is named is a setting like any other. An object is not."""
    return {
        name: value
        for name, value in {"model": model, "strategy": strategy}.items()
        if isinstance(value, str)
    }
