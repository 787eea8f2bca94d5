"""A model of the user's own: `python/MODULE:NAME`, or what an installed provider makes of a NAME."""

from collections.abc import Callable
from typing import cast

from specloom.core.errors import InputError, SpecloomError
from specloom.core.exchange import ModelInfo, Reply, Request
from specloom.core.ports import Model
from specloom.models.provider import ModelChoice
from specloom.system.plugins.faults import blamed_on, described
from specloom.system.plugins.installed import Plugin
from specloom.system.plugins.named import resolve


class OwnModel:
    """Holds a model to its contract, so that a fault in it isn't taken for one in specloom."""

    def __init__(self, model: object, culprit: str, closes: bool) -> None:
        with blamed_on(f"The {culprit}"):
            self.model = checked_model(model, culprit)
            self.info = self.model.info
        self._culprit, self._closes = culprit, closes

    def complete(self, request: Request) -> Reply:
        remedy = "Fix it there, or raise specloom.ModelError where it can't answer."
        with blamed_on(f"The {self._culprit}", remedy, SpecloomError):
            reply: object = self.model.complete(request)
        given = described(reply)
        if isinstance(reply, Reply):
            kinds = ((reply.text, str), (reply.prompt_tokens, int), (reply.completion_tokens, int))
            if not (wrong := [value for value, kind in kinds if not isinstance(value, kind)]):
                return reply
            given = f"a Reply that holds {described(wrong[0])}"
        raise InputError(
            f"The {self._culprit} answered with {given}. Its `complete` must return specloom.Reply(text),"
            " with whole numbers for any token counts."
        )

    def close(self) -> None:
        if self._closes and (close := getattr(self.model, "close", None)):
            with blamed_on(f"Closing the {self._culprit}", kind=SpecloomError):
                close()


def open_python(choice: ModelChoice) -> OwnModel:
    found, culprit = resolve(choice.name), f"model python/{choice.name}"
    if isinstance(found, type) or (callable(found) and not hasattr(found, "complete")):
        return _made(found, culprit, "It must take no arguments, and return a model.")
    # It stays open, since the module keeps it: an MCP server opens the same one for each request.
    return OwnModel(found, culprit, closes=False)


def open_from_plugin(plugin: Plugin, name: str) -> OwnModel:
    provider, culprit = plugin.load(), f"model {plugin.name}/{name} from {plugin.distribution}"
    return _made(lambda: provider(name), culprit, f"Check the name, or fix {plugin.distribution}.")


def _made(make: Callable[[], object], culprit: str, remedy: str) -> OwnModel:
    with blamed_on(f"Making the {culprit}", remedy):
        return OwnModel(make(), culprit, closes=True)


def checked_model(model: object, culprit: str = "model") -> Model:
    if isinstance(model, type):
        fault = f"the class {model.__name__}, not an instance of it"
    elif not callable(getattr(model, "complete", None)):
        fault = f"{described(model)}, which has no `complete` method"
    elif not isinstance(getattr(model, "info", None), ModelInfo):
        fault = f"{described(model)}, whose `info` is missing or no ModelInfo"
    else:
        return cast(Model, model)
    raise InputError(
        f"The {culprit} is {fault}. A Model has `info = specloom.ModelInfo(name)` and `complete(request)`."
    )
