"""The embedded model: a GGUF file, run by whichever engine was selected for it."""

import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from specloom.core.errors import ModelError
from specloom.core.exchange import ModelInfo, Reply, Request
from specloom.core.ports import Watch
from specloom.models.engines.selection import Selection
from specloom.replies.early_stop import useful_part


class EmbeddedModel:
    """Loads on the first request, or on `load_ahead`, so a replay from the cache never waits for it."""

    def __init__(self, selection: Selection, name: str, window: int, attempts: int, reason: str = "") -> None:
        """Attempts that run side by side fill the batch between them."""
        self.selection, self._engine = selection, selection.engine
        self.info = ModelInfo(
            name,
            server=selection.server,
            window=window,
            continues_reply=True,
            continues_text=True,
            local=True,
            batch=1 if attempts > 1 else self._engine.batch,
            spare_batch=0 if attempts > 1 else self._engine.spare_batch,
            reason=reason,
        )

    def complete(self, request: Request) -> Reply:
        return self.stream(request, lambda piece: None)

    def stream(self, request: Request, watch: Watch) -> Reply:
        sent: dict[str, object] = {
            "temperature": request.temperature,
            "top_p": request.top_p or 1.0,
            "max_tokens": request.max_tokens,
            "seed": request.seed,
        }
        text, shown = "", 0
        with closing(self._engine.generate(request)) as pieces:
            for piece in pieces:
                text += piece.text
                kept = useful_part(text, request)
                watch(kept[shown:])
                shown = len(kept)
                if kept != text or piece.end:
                    truncated = kept == text and piece.end == "limit"
                    warnings = (self.selection.warning,) if self.selection.warning else ()
                    counts = piece.prompt_tokens, piece.completion_tokens
                    return Reply(kept, *counts, truncated, sent=sent, warnings=warnings)
        raise ModelError("The embedded engine ended its reply early. Is memory short?")

    def prepare(self, requests: Sequence[Request]) -> None:
        self._engine.prepare(requests)

    def load_ahead(self) -> None:
        """While other set-up runs. A failure will show again at the first request."""

        def load() -> None:
            with suppress(ModelError):
                self._engine.load()

        threading.Thread(target=load, daemon=True).start()

    def loaded_window(self) -> int:
        return self._engine.load()

    def close(self) -> None:
        self._engine.close()
