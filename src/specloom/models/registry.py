"""From the value of `--model` to a model."""

import difflib
import os
from pathlib import Path
from typing import Protocol

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.ports import Model, Progress
from specloom.models.engines import hub
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.servers.chat_completions import RemoteModel
from specloom.models.servers.ollama import OllamaModel
from specloom.models.servers.transport import Transport
from specloom.system.settings import cache_home

SERVICES = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
OLLAMA_PORT = 11434
# The one key that goes to whatever --base-url names.
OWN_KEY = "SPECLOOM_API_KEY"


class OpenModel(Model, Protocol):
    def close(self) -> None: ...


def runs_here(value: str) -> bool:
    return value.strip().partition("/")[0].lower() not in (*SERVICES, "ollama")


def needs_download(value: str) -> bool:
    provider, _, name = value.strip().partition("/")
    if provider.lower() != "local" or os.path.exists(os.path.expanduser(name)):
        return False
    store = cache_home() / "models"
    repos = [name] if name else hub.DEFAULT_REPOS
    return not any(hub.stored_path(repo, store).exists() for repo in repos)


def open_model(
    value: str,
    base_url: str | None,
    window: int | None,
    attempts: int,
    progress: Progress,
    prefill: bool = False,
) -> OpenModel:
    provider, _, name = value.strip().partition("/")
    provider = provider.lower()
    if name and provider in SERVICES:
        return RemoteModel(provider, name, _service(provider, base_url), prefill)
    if name and provider == "ollama":
        return OllamaModel(name, _ollama(base_url), window, prefill)
    if name and provider == "hf":
        from specloom.models.engines.hf import TransformersModel

        return TransformersModel(os.path.expanduser(name))
    store = cache_home() / "models"
    path = Path(os.path.expanduser(name if provider == "local" else value))
    if provider == "local" and not name:
        choice = hub.choose_default(store, progress)
        file = hub.from_hub(choice.repo, store, progress)
        return EmbeddedModel(file, f"local/{choice.repo}", window, attempts, choice.reason)
    if os.path.exists(path) or path.suffix.lower() == ".gguf":
        file = hub.from_folder(path, store, progress) if path.is_dir() else path
        return EmbeddedModel(file, f"local/{path.resolve().name}", window, attempts)
    if provider == "local":
        return EmbeddedModel(hub.from_hub(name, store, progress), f"local/{name}", window, attempts)
    nearest = difflib.get_close_matches(provider, [*SERVICES, "ollama", "local"], n=1) if name else []
    guess = f" Did you mean {nearest[0]}/{name}?" if nearest else ""
    raise InputError(
        f"Unknown model {value!r}.{guess} Use local, local/HUB_REPO, a .gguf file, a model folder,"
        " or openai/NAME, anthropic/NAME, openrouter/NAME, ollama/NAME or hf/NAME."
    )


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
