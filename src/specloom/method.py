"""From the settings to a model and a strategy, and from those to the context of an attempt."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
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
from specloom.models.provider import OpenModel, without_secrets
from specloom.models.registry import open_model
from specloom.models.servers.services import is_users_own, runs_here
from specloom.models.spending import Spending
from specloom.models.user_defined import checked_model
from specloom.runtime.context import Context, Ports
from specloom.runtime.users import AbsentUser
from specloom.strategies.registry import strategy_named, strategy_of
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import escalating
from specloom.system.plugins.installed import STRATEGIES
from specloom.system.settings import Settings, cache_home

CACHE_FILE = "replies.sqlite"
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
    # Its attempts make a score.
    is_measured: bool = False

    @property
    def spending(self) -> Spending:
        return self.model.spending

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

        others = self.user_model, self.stronger_model
        ports = Ports(self.model, sandbox, user or AbsentUser(), *others, watch, self.is_measured)
        options = self.options
        if resample:
            options = replace(options, temperature=options.resample_temperature)
        return Context(ports, options, record, past, sample, progress)

    @property
    def engine(self) -> Selection | None:
        return self.model.inner.selection if isinstance(self.model.inner, EmbeddedModel) else None

    def refuse_unless_chatting(self) -> None:
        """Raise `InputError` for a model that only continues text, which can't be asked for a change."""
        if self.options.completion:
            raise InputError(advice("A change needs {prompting} and a model that chats.", prompting="chat"))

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
            **{name: value for name, value in vars(self.options).items() if (name, value) != ("seed", None)},
            **(self.stronger_model.server_settings if self.stronger_model else {}),
            **self.model.server_settings,
            "prompts": prompts.fingerprint(),
        }


def on_same_engine(settings: Settings, manifest: Mapping[str, Any]) -> Settings:
    """A run that began on llama.cpp stays on it, wherever and whenever it goes on."""
    if settings.engine == "auto" and is_llama_cpp(str(manifest.get("server"))):
        return settings.model_copy(update={"engine": "llama.cpp"})
    return settings


def open_named(
    name: str, settings: Settings, attempts: int, progress: Progress, is_measured: bool = False
) -> OpenModel:
    """One of the models that the settings name, with those of the settings that are meant for it."""
    return open_model(
        name,
        settings.base_url if _is_first_server(name, settings) else None,
        settings.window,
        attempts,
        progress,
        prefill=settings.prefill and name not in (settings.escalate, settings.user_model),
        engine=settings.engine,
        keep_loaded=settings.keep_loaded,
        request_timeout=settings.request_timeout,
        max_output=settings.max_output,
        is_measured=is_measured,
        **_server_settings(name, settings),
    )


def connect(
    model: str | Model,
    settings: Settings,
    attempts: int,
    progress: Progress,
    stack: ExitStack,
    spending: Spending | None = None,
    is_measured: bool = False,
) -> CachedModel:
    server_settings = _server_settings(model, settings) if isinstance(model, str) else {}
    if isinstance(model, str):
        model = open_named(model, settings, attempts, progress, is_measured)
        stack.callback(model.close)
    else:
        checked_model(model)
    spending = spending or Spending(settings.max_cost)
    spending.admit(model)
    cache = None if settings.no_cache else stack.enter_context(closing(ReplyCache(cache_home() / CACHE_FILE)))
    return CachedModel(model, cache, spending, without_secrets(server_settings))


def _is_first_server(model: str, settings: Settings) -> bool:
    """An address and an extra body belong to the provider of the first named model that doesn't run here."""
    named = (settings.model, settings.escalate, settings.user_model, model)
    first = next((each for each in named if each and not runs_here(each)), "")
    return model.partition("/")[0].lower() == first.partition("/")[0].lower()


def _server_settings(model: str, settings: Settings) -> dict[str, Any]:
    """Only those that are set, so that a cache or a run made without them stays valid."""
    is_solver = model != settings.user_model or model in (settings.model, settings.escalate)
    found: dict[str, Any] = {}
    if is_users_own(model):
        return found
    # A model on this machine doesn't reason unless it is told to, so `none` changes nothing.
    efforts_without_effect = (None, "none") if runs_here(model) else (None,)
    if is_solver and settings.reasoning_effort not in efforts_without_effect:
        found["reasoning_effort"] = settings.reasoning_effort
    extra_body = json.loads(settings.extra_body or "{}")
    if extra_body and _is_first_server(model, settings) and not runs_here(model):
        found["extra_body"] = extra_body
    return found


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
    is_measured: bool = False,
) -> Method:
    # Before the model, which may take minutes to download.
    if strategy and not isinstance(strategy, str):
        chosen = strategy_of(strategy)
    else:
        chosen = strategy_named(settings.strategy or default, settings.skip)
    spending = Spending(settings.max_cost)
    connected = connect(model or settings.model, settings, attempts, progress, stack, spending, is_measured)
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
        connect(each, settings, attempts, progress, stack, spending, is_measured) if each else None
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
        is_measured,
    )


def _options(info: ModelInfo, settings: Settings) -> Options:
    return Options(
        temperature=settings.temperature or 0.0,
        resample_temperature=settings.temperature or Options.resample_temperature,
        top_p=settings.top_p,
        rounds=settings.rounds,
        completion=_uses_completion(info, settings),
        model_class=settings.model_class,
        max_output=settings.max_output,
        max_calls=settings.max_calls,
        max_tokens=settings.max_tokens,
        max_seconds=settings.max_seconds,
        seed=settings.seed,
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
