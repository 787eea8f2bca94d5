"""`specloom doctor`: each check, and its output."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from specloom.cli.display import Activity, show_json, show_rows
from specloom.cli.flags import JsonFlag, ModelFlags, SandboxFlags, settings_from
from specloom.core.errors import ModelError, SpecloomError
from specloom.core.exchange import Message, Request
from specloom.core.money import in_dollars
from specloom.core.ports import Model
from specloom.method import open_named
from specloom.models.cache import CachedModel
from specloom.models.engines.embedded import EmbeddedModel
from specloom.models.engines.speed import measure_speed
from specloom.models.provider import Priced
from specloom.models.spending import Spending
from specloom.project.interpreters.sandbox_pools import interpreter_sandbox
from specloom.project.layout import current_root
from specloom.system.files import make_private, write_text
from specloom.system.plugins.installed import PROVIDERS, STRATEGIES, SUITE_FORMATS
from specloom.system.settings import Settings, cache_home, runs_home

# The longest prompts, LPW's repairs, need about this much with their reply.
COMFORTABLE_WINDOW = 3000
# The least that OpenAI takes. No reply is read, and a small model may go on for minutes.
SHORTEST_CAP = 16


def doctor(*, json: JsonFlag = False, models: ModelFlags = None, sandboxes: SandboxFlags = None) -> int:
    settings = settings_from(models, sandboxes)
    findings: dict[str, tuple[int, str]] = {}

    def check(name: str, examine: Callable[[], str]) -> bool:
        try:
            findings[name] = (0, examine())
        except SpecloomError as error:
            findings[name] = (error.exit_status, str(error))
        return not findings[name][0]

    with ExitStack() as stack:
        activity = stack.enter_context(Activity())
        opened: list[Model] = []
        spending = Spending()

        def model() -> str:
            found = open_named(settings.model, settings, 1, activity)
            opened.append(found)
            stack.callback(found.close)
            activity("Asking the model", 0, None)
            return _answers(CachedModel(found, None, spending))

        check("sandbox", lambda: _sandbox(settings))
        check("storage", _storage)
        if plugins := _plugins():
            findings["plug-ins"] = (0, plugins)
        if check("model", model):
            if isinstance(embedded := opened[0], EmbeddedModel):
                activity("Timing the engine", 0, None)
                check("engine", lambda: _engine(embedded))
            check("window", lambda: _window(CachedModel(opened[0], None, spending)))
            if isinstance(priced := opened[0], Priced):
                findings["price"] = (0, _price(priced))
            if settings.prefill:
                check("prefill", lambda: _continues(CachedModel(opened[0], None, spending)))
    status = max(status for status, _ in findings.values())
    if json:
        checks = {name: {"ok": not failed, "detail": text} for name, (failed, text) in findings.items()}
        show_json({"ok": not status, "checks": checks, "cost": spending.cost})
    else:
        show_rows(
            (f"{'FAILED' if failed else 'ok':<6} {name}", text) for name, (failed, text) in findings.items()
        )
    return status


def _sandbox(settings: Settings) -> str:
    with interpreter_sandbox(settings, current_root()) as sandbox:
        if sandbox.isolation == "unconfined":
            return "unconfined: a program can do whatever you can"
        text = f"{sandbox.isolation}: no network, no other files, no other processes"
        if sandbox.isolation == "landlock+seccomp":
            text += ". Without user namespaces, programs can't set file times or use /dev/shm"
        return text


def _continues(model: Model) -> str:
    prefill = '```python\ndef inc(x):\n    """Add one."""'
    model.complete(Request((Message("user", "Write `inc` in Python."),), prefix=prefill, max_tokens=8))
    return "the model went on from the beginning that it was given"


def _storage() -> str:
    for folder in (cache_home(), runs_home()):
        make_private(folder)
        write_text(folder / ".writable", "ok")
        (folder / ".writable").unlink(missing_ok=True)
    return f"caches in {cache_home()}, runs in {runs_home()}"


def _plugins() -> str:
    """Listed but not imported, since one that is broken matters only to a command that uses it."""
    return "; ".join(
        f"{plugin}{' (ignored: the name is built in)' * (plugin.name in group.built_in)}"
        for group in (STRATEGIES, PROVIDERS, SUITE_FORMATS)
        for plugin in group.plugins()
    )


def _request(model: Model, text: str) -> Request:
    if model.info.chats:
        return Request((Message("user", text),), max_tokens=SHORTEST_CAP)
    return Request(prefix=text, max_tokens=SHORTEST_CAP)


def _answers(model: Model) -> str:
    started = time.monotonic()
    reply = model.complete(_request(model, "Say OK."))
    why = f" ({model.info.reason})" if model.info.reason else ""
    seconds, alias = time.monotonic() - started, f" as {reply.served_by}"
    alias *= not model.info.name.endswith(reply.served_by)
    return ". ".join([f"{model.info.name}{why} answered{alias} in {seconds:.1f} s", *reply.warnings])


def _engine(model: EmbeddedModel) -> str:
    batch = model.info.batch
    speed = measure_speed(model, (1, batch))
    return (
        f"{model.selection}. In a second it reads {speed.reading:.0f} tokens, and writes"
        f" {speed.writing[1]:.0f} for one sample or {speed.writing[batch]:.0f} for {batch} at once"
    )


def _price(model: Priced) -> str:
    if None in (prices := (model.price_of(1000, 0), model.price_of(0, 1000))):
        return (
            "as the server says for each reply" if model.has_price else "not listed, so --max-cost is refused"
        )
    prompt, completion = (in_dollars(1000 * (each or 0)) for each in prices)
    return f"{prompt} for a million prompt tokens, and {completion} for a million completion tokens"


def _window(model: CachedModel) -> str:
    window = model.inner.loaded_window() if isinstance(model.inner, EmbeddedModel) else model.info.window
    if window is None:
        # Servers don't say, so a long prompt is tried; one that is cut or refused raises.
        read = model.complete(_request(model, "word " * COMFORTABLE_WINDOW + "\nSay OK.")).prompt_tokens
        return f"the server read a prompt of {read:,} tokens"
    if window < COMFORTABLE_WINDOW and model.info.chats:
        raise ModelError(
            f"{window:,} tokens is too small for lpw and full. Raise --window to 4096, or change models."
        )
    return f"{window:,} tokens"
