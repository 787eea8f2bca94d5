"""`--model canned/FILE`: replies from a JSON file, to try a strategy without a real model."""

import hashlib
import json
from pathlib import Path

import specloom


class CannedModel:
    """The file maps phrases to replies. The first phrase that is in the prompt decides."""

    def __init__(self, name: str) -> None:
        content = Path(name).read_bytes()
        self._replies: dict[str, str] = json.loads(content)
        # The reply cache tells models apart by name, so the name changes when the replies do.
        self.info = specloom.ModelInfo(f"canned/{name}@{hashlib.sha256(content).hexdigest()[:8]}")

    def complete(self, request: specloom.Request) -> specloom.Reply:
        prompt = "\n".join(message.content for message in request.messages)
        for phrase, reply in self._replies.items():
            if phrase in prompt:
                return specloom.Reply(reply)
        raise specloom.ModelError(f"{self.info.name} has no phrase that is in this prompt. Add one.")
