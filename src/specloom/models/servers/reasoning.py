"""Reasoning that a server leaves in the reply's text, or doesn't count."""

import re
from dataclasses import replace

from specloom.models.servers.api import Answer

OPENING, CLOSING = "<think>", "</think>"
# How models talk to themselves, and not to a user.
DELIBERATING = re.compile(
    r"\A\W*(?i:okay|ok|alright|hmm+|so|we need|i need|the user|let me think|first, i)\b"
    r"|(?:^|[.?] )(?:Wait|But wait|Hmm+)[,.]",
    re.MULTILINE,
)


class InlineReasoning:
    """Some chat templates put the opening tag in the prompt, so reasoning that is cut off has no tag."""

    def __init__(self) -> None:
        # Unknown until a reply has ended by itself.
        self._is_untagged: bool | None = None

    def marked(self, answer: Answer) -> str:
        """The text, with the tag that shows it to be all reasoning, if it is."""
        text = answer.text
        if OPENING in text or answer.reasoning_characters or answer.reasoning_tokens:
            return text
        has_ended = bool(re.search(rf"(?m)^{CLOSING}|{CLOSING}$", text))
        if has_ended or not answer.is_cut:
            self._is_untagged = self._is_untagged or has_ended
            return text
        is_reasoning = bool(DELIBERATING.search(text)) if self._is_untagged is None else self._is_untagged
        return OPENING * is_reasoning + text


def add_uncounted_reasoning(answer: Answer) -> Answer:
    """Make the completion tokens include the reasoning, which some servers bill but count apart.

    Whatever the total holds beyond the prompt and the completion is reasoning. Without a total, reasoning
    is known to be left out only if there is more of it than of the completion.
    """
    uncounted = 0
    if answer.total_tokens and answer.prompt_tokens:
        uncounted = answer.total_tokens - answer.prompt_tokens - answer.completion_tokens
    elif answer.reasoning_tokens > answer.completion_tokens:
        uncounted = answer.reasoning_tokens
    if uncounted <= 0:
        return answer
    return replace(
        answer,
        completion_tokens=answer.completion_tokens + uncounted,
        reasoning_tokens=answer.reasoning_tokens or uncounted,
    )


def reasoning_tokens(answer: Answer, text: str, completion_tokens: int) -> int:
    """Where the server doesn't count them, they are estimated by their share of the characters."""
    if answer.reasoning_tokens:
        return answer.reasoning_tokens
    inline = len(text) if text.lstrip().startswith(OPENING) else 0
    inline = text.rfind(CLOSING) if CLOSING in text else inline
    all_characters = max(1, answer.reasoning_characters + len(text))
    return completion_tokens * (answer.reasoning_characters + inline) // all_characters
