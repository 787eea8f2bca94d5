"""The providers whose models are behind a server: which address is used, and which key goes there."""

import os

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.models.provider import ModelChoice
from specloom.models.servers.chat_completions import RemoteModel
from specloom.models.servers.ollama import OllamaModel
from specloom.models.servers.transport import Transport

SERVICES = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
OLLAMA_PORT = 11434
# The one key that goes to whatever --base-url names.
OWN_KEY = "SPECLOOM_API_KEY"


def open_service(choice: ModelChoice) -> RemoteModel:
    return RemoteModel(
        choice.provider, choice.name, _service(choice.provider, choice.base_url), choice.prefill
    )


def open_ollama(choice: ModelChoice) -> OllamaModel:
    return OllamaModel(choice.name, _ollama(choice.base_url), choice.window, choice.prefill)


def _key(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def _service(provider: str, base_url: str | None) -> Transport:
    """A provider's key goes only to the provider, or to the address in the provider's own variable."""
    key_variable, url_variable = f"{provider.upper()}_API_KEY", f"{provider.upper()}_BASE_URL"
    usual = (os.environ.get(url_variable) or SERVICES[provider]).rstrip("/")
    if provider == "anthropic" and not usual.endswith("/v1"):
        # Anthropic's own clients take this variable without the version.
        usual += "/v1"
    if base_url and base_url.rstrip("/") != usual:
        remedy = f"Put this server's key in {OWN_KEY}: {key_variable} is never sent to a " + advice(
            "{base_url}."
        )
        return Transport(base_url, _key(OWN_KEY), remedy)
    if usual == SERVICES[provider] and not _key(key_variable):
        raise InputError(
            f"{provider}/ models need a key. Set {key_variable}"
            + advice(", or name your server with {base_url}.")
        )
    return Transport(usual, _key(key_variable), f"Check {key_variable}.")


def _ollama(base_url: str | None) -> Transport:
    address = base_url or os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    if "://" not in address:
        host, slash, path = address.partition("/")
        has_port = ":" in host.rpartition("]")[2]
        address = f"http://{host}{'' if has_port else f':{OLLAMA_PORT}'}{slash}{path}"
    # As an address to listen on, 0.0.0.0 means this machine.
    address = address.replace("//0.0.0.0", "//127.0.0.1").replace("//:", "//127.0.0.1:").rstrip("/")
    variable = OWN_KEY if base_url else "OLLAMA_API_KEY"
    return Transport(address.removesuffix("/v1"), _key(variable), f"Check {variable}.")
