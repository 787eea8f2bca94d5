"""The providers whose models are behind a server: their address, their API and their key."""

import os
import re
from collections.abc import Sequence
from functools import partial

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.exchange import ModelInfo
from specloom.core.options import LONG_OUTPUT_CAP, REASONING_ROOM
from specloom.models.provider import ModelChoice
from specloom.models.servers.api import Api
from specloom.models.servers.chat_completions import ChatCompletions
from specloom.models.servers.either_api import EitherApi
from specloom.models.servers.endpoint import Endpoint
from specloom.models.servers.ollama import Ollama
from specloom.models.servers.prices import list_price
from specloom.models.servers.remote import RemoteModel
from specloom.models.servers.routing import Routing
from specloom.models.servers.services import SERVICES

# The one key that goes to whatever --base-url names.
OWN_KEY = "SPECLOOM_API_KEY"
OLLAMA_PORT = 11434
OLLAMA_WINDOW = 8192


def open_service(choice: ModelChoice) -> RemoteModel:
    provider, endpoint = choice.provider, _service_endpoint(choice)
    is_openai = provider == "openai"
    info = ModelInfo(
        f"{provider}/{choice.name}",
        server=endpoint.address,
        continues_reply=choice.prefill,
        continues_text=is_openai,
        window=choice.window,
    )
    api: Api = ChatCompletions(choice.name, endpoint, tells_to_continue=is_openai)
    if is_openai or not choice.base_url:
        # Anywhere but at OpenAI, `openai/` means a server of the user's own.
        prefers_own = not is_openai or (endpoint.address == SERVICES[provider].root and not choice.base_url)
        api = EitherApi(api, partial(_hosted, choice, endpoint), prefers_own)
    pricing = partial(list_price, provider, choice.name, endpoint.address)
    routing = Routing(choice.is_measured) if provider == "openrouter" else None
    return RemoteModel(info, choice, endpoint, api, pricing, routing)


def open_ollama(choice: ModelChoice) -> RemoteModel:
    endpoint, window = _ollama_endpoint(choice), choice.window or _ollama_window(choice)
    info = ModelInfo(
        f"ollama/{choice.name}",
        server=endpoint.address,
        window=window,
        continues_reply=choice.prefill,
        continues_text=True,
    )
    # It passes a model with such a name on to its paid service.
    price = 0.0 if endpoint.is_loopback and not choice.name.endswith("cloud") else None
    return RemoteModel(info, choice, endpoint, Ollama(choice.name, endpoint, window), lambda answer: price)


def _hosted(choice: ModelChoice, endpoint: Endpoint) -> Api:
    from specloom.models.servers.hosted.client import HostedApi

    return HostedApi(
        choice.provider, choice.name, endpoint, choice.provider == "openai" and not choice.base_url
    )


def _first_set(variables: Sequence[str]) -> tuple[str, str | None]:
    """Its name and its value. Where none is set, the first name."""
    values = ((name, os.environ.get(name, "").strip()) for name in variables)
    return next((each for each in values if each[1]), (variables[0], None))


def _service_endpoint(choice: ModelChoice) -> Endpoint:
    """A provider's key goes only to the provider, or to the address in the provider's own variable."""
    service = SERVICES[choice.provider]
    (key_variable, key), (url_variable, url) = map(_first_set, (service.key_variables, service.url_variables))
    root = (url or service.root).rstrip("/").removesuffix(service.chat_path)
    usual = root + service.chat_path
    if choice.base_url and choice.base_url.rstrip("/") != usual:
        remedy = f"Put this server's key in {OWN_KEY}: {key_variable} is never sent to a "
        own_key = _first_set([OWN_KEY])[1]
        return Endpoint(choice.base_url, own_key, remedy + advice("{base_url}."), choice.request_timeout)
    if not root:
        raise InputError(f"{choice.provider}/ models need the address of your resource. Set {url_variable}.")
    if not re.match(r"(?i)https?://[^/]", root):
        raise InputError(f"{url_variable} must be an address that begins with https:// or http://.")
    if not key and (root == service.root or not service.root):
        raise InputError(
            f"{choice.provider}/ models need a key. Set {key_variable}"
            + advice(", or name your server with {base_url}.")
        )
    return Endpoint(usual, key, f"Check {key_variable}.", choice.request_timeout)


def _ollama_endpoint(choice: ModelChoice) -> Endpoint:
    address = choice.base_url or _first_set(["OLLAMA_HOST"])[1] or "127.0.0.1"
    # Ollama's own service takes a key, which must never travel in the clear.
    address = re.sub(r"(?i)^(?:http://)?((?:[\w-]+\.)*ollama\.com)(?::\d+)?(?=/|$)", r"https://\1", address)
    if "://" not in address:
        host, slash, path = address.partition("/")
        has_port = ":" in host.rpartition("]")[2]
        address = f"http://{host}{'' if has_port else f':{OLLAMA_PORT}'}{slash}{path}"
    # As an address to listen on, 0.0.0.0 means this machine.
    address = address.replace("//0.0.0.0", "//127.0.0.1").replace("//:", "//127.0.0.1:").rstrip("/")
    variable, key = _first_set([OWN_KEY if choice.base_url else "OLLAMA_API_KEY"])
    return Endpoint(address.removesuffix("/v1"), key, f"Check {variable}.", choice.request_timeout)


def _ollama_window(choice: ModelChoice) -> int:
    """A window costs memory, so it grows only for a long reply that the user asked for."""
    if choice.max_output:
        return max(OLLAMA_WINDOW, choice.max_output + OLLAMA_WINDOW // 2)
    return OLLAMA_WINDOW if choice.reasoning_effort in (None, "none") else LONG_OUTPUT_CAP + REASONING_ROOM
