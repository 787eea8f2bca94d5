"""Telling a random key from ordinary words, by its characters alone."""

import re

_WORD = r"(?:[A-Z]{0,3}[a-z]{2,23}+(?:[A-Z]{1,4}[a-z]{1,19}+)*+[A-Z]{0,4}|[A-Z]{1,19}+|[A-Z]?[a-z]?)\d{0,3}+"
# As in `block_begin`, `X-Api-Key`, `HTTPError`, `float64` and `app.models.User`.
_WORDS = re.compile(rf"(?>{_WORD})(?:[-_./: ](?>{_WORD}))*+")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")


def is_ordinary_words(text: str) -> bool:
    """Say whether the text reads as a name or a phrase."""
    return bool(_WORDS.fullmatch(text))


def looks_like_a_key(text: str) -> bool:
    """Say whether the text is one word with a long run of letters and digits that is no name."""
    if re.search(r"\s|://", text):
        return False
    if _UUID.fullmatch(text):
        return True
    return any(not run.isdigit() and not is_ordinary_words(run) for run in _RUN.findall(text))
