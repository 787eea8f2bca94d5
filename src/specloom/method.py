"""From the settings to a model and a strategy, and from those to the context of an attempt."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from specloom import prompts
from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.events import Event
from specloom.core.exchange import ModelInfo
from specloom.core.options import Options
from specloom.core.policy import Policy, policy_for
from specloom.core.ports import Model, Progress, Sandbox, User, Watch, no_progress
from specloom.models.cache import CachedModel, ReplyCache
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.engines.selection import Selection, is_llama_cpp
from specloom.models.registry import open_model, runs_here
from specloom.models.user_defined import checked_model
from specloom.runtime.context import Context, Ports
from specloom.runtime.users import AbsentUser
from specloom.strategies.registry import strategy_named, strategy_of
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import escalating
from specloom.system.plugins.installed import STRATEGIES
from specloom.system.settings import Settings, cache_home

# The others never ask for anything but code, so a model that can't chat can follow them.
TALKATIVE = {*STRATEGIES.built_in} - {"direct", "best-of-n", "auto"}


@dataclass(frozen=True)
class Method:
    """A model and a way of using it."""

    model: CachedModel
    strategy: str
    # As the strategy lists them, and as they are run: with a plug-in's faults caught, and escalation.
    listed_stages: Sequence[Stage]
    stages: Sequence[Stage]
    options: Options
    skip: frozenset[str] = frozenset()
    stronger_model: CachedModel | None = None
    user_model: CachedModel | None = None

    @property
    def policy(self) -> Policy:
        return policy_for(self.model.info, self.options.model_class)

    def context(
        self,
        sandbox: Sandbox,
        *listeners: Callable[[Event], None],
        user: User | None = None,
        past: Iterable[Event] = (),
        sample: int = 0,
        resample: bool = False,
        progress: Progress = no_progress,
        watch: Watch | None = None,
    ) -> Context:
        """For one attempt, which resumes from `past`. `listeners` are told of each new event.

        With `resample`, even the first try is sampled, since a greedy one would bring the same reply again.
        """

        def record(event: Event) -> None:
            for listener in listeners:
                listener(event)

        ports = Ports(self.model, sandbox, user or AbsentUser(), self.user_model, self.stronger_model, watch)
        options = self.options
        if resample:
            options = replace(options, temperature=options.resample_temperature)
        return Context(ports, options, record, past, sample, progress)

    @property
    def engine(self) -> Selection | None:
        return self.model.inner.selection if isinstance(self.model.inner, EmbeddedModel) else None

    def load_ahead(self) -> None:
        if isinstance(self.model.inner, EmbeddedModel):
            self.model.inner.load_ahead()

    def for_manifest(self) -> dict[str, Any]:
        info = self.model.info
        model = {"model": info.name, "server": info.server, "window": info.window}
        model["engine"] = self.engine.name if self.engine else None
        model["prefill"] = info.continues_reply or None
        model["escalate"] = self.stronger_model.info.name if self.stronger_model else None
        return {
            **model,
            "strategy": self.strategy,
            "skip": self.skip,
            **vars(self.options),
            "prompts": prompts.fingerprint(),
        }


def on_same_engine(settings: Settings, manifest: Mapping[str, Any]) -> Settings:
    """A run that began on llama.cpp stays on it, wherever and whenever it goes on."""
    if settings.engine == "auto" and is_llama_cpp(str(manifest.get("server"))):
        return settings.model_copy(update={"engine": "llama.cpp"})
    return settings


def connect(
    model: str | Model, settings: Settings, attempts: int, progress: Progress, stack: ExitStack
) -> CachedModel:
    if isinstance(model, str):
        prefill = settings.prefill and model not in (settings.escalate, settings.user_model)
        address = _address_for(model, settings)
        model = open_model(model, address, settings.window, attempts, progress, prefill, settings.engine)
        stack.callback(model.close)
    else:
        checked_model(model)
    if settings.no_cache:
        return CachedModel(model, None)
    cache = ReplyCache(cache_home() / "replies.sqlite")
    stack.callback(cache.close)
    return CachedModel(model, cache)


def _address_for(model: str, settings: Settings) -> str | None:
    """`base_url` belongs to the provider of the first model that is named and doesn't run here."""
    named = (settings.model, settings.escalate, settings.user_model, model)
    first = next((each for each in named if each and not runs_here(each)), "")
    return settings.base_url if model.partition("/")[0].lower() == first.partition("/")[0].lower() else None


def open_plain(
    model: str | Model | None, settings: Settings, attempts: int, progress: Progress, stack: ExitStack
) -> Method:
    """For a command with no strategy, to which a configured budget or second model doesn't apply."""
    unused = ("strategy", "escalate", "user_model", "max_calls", "max_tokens", "max_seconds")
    plain = settings.model_copy(update=dict.fromkeys(unused))
    return open_method(model, None, "direct", plain, attempts, progress, stack)


def open_method(
    model: str | Model | None,
    strategy: str | Sequence[Stage] | None,
    default: str,
    settings: Settings,
    attempts: int,
    progress: Progress,
    stack: ExitStack,
) -> Method:
    # Before the model, which may take minutes to download.
    if strategy and not isinstance(strategy, str):
        chosen = strategy_of(strategy)
    else:
        chosen = strategy_named(settings.strategy or default, settings.skip)
    connected = connect(model or settings.model, settings, attempts, progress, stack)
    options = _options(connected.info, settings)
    if options.completion and chosen.name in TALKATIVE:
        raise InputError(
            chosen.name
            + advice(
                " talks with the model, so it needs {prompting} and a model that chats.", prompting="chat"
            )
        )
    stages = chosen.guarded_stages()
    stronger, user_model = (
        connect(each, settings, attempts, progress, stack) if each else None
        for each in (settings.escalate, settings.user_model)
    )
    return Method(
        connected,
        chosen.name,
        chosen.stages,
        [escalating(stages)] if stronger else stages,
        options,
        frozenset(settings.skip),
        stronger,
        user_model,
    )


def _options(info: ModelInfo, settings: Settings) -> Options:
    return Options(
        temperature=settings.temperature or 0.0,
        resample_temperature=settings.temperature or Options.resample_temperature,
        rounds=settings.rounds,
        completion=_uses_completion(info, settings),
        model_class=settings.model_class,
        max_output=settings.max_output,
        max_calls=settings.max_calls,
        max_tokens=settings.max_tokens,
        max_seconds=settings.max_seconds,
    )


def _uses_completion(info: ModelInfo, settings: Settings) -> bool:
    if settings.prompting == "completion" and not info.continues_text:
        raise InputError(
            f"{info.name} can't continue raw text."
            + advice(" Leave out {prompting}.", prompting="completion")
        )
    if settings.prompting == "chat" and not info.chats:
        raise InputError(
            f"{info.name} has no chat template." + advice(" Use {prompting}.", prompting="completion")
        )
    return settings.prompting == "completion" or not info.chats


def split_arguments(model: str | Model | None, strategy: str | Sequence[Stage] | None) -> dict[str, object]:
    """A model or a strategy that is named is a setting like any other. An object is not."""
    return {
        name: value
        for name, value in {"model": model, "strategy": strategy}.items()
        if isinstance(value, str)
    }
