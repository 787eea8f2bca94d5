"""Keeping the keys that stand in source code out of prompts, and putting them back into replies."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

NAMED = r"(?i:token|secret|passw(?:or)?d|passphrase|(?:api|access|private|signing|auth)_?key)\w{0,20}"
SECRET = re.compile(
    # A setting with a literal value, a password in an address, a provider's key, or a private key.
    rf"""{NAMED}["']?\]?(?: ?: ?\w{{1,20}})?\s{{0,9}}[=:,]\s{{0,9}}b?"""
    r"""["']((?=[^"'\s]*[\d@#$!+])[^"'\s]{8,400})["']"""
    r"|://[^/\s:@]{1,99}:([^/\s@${}%]{4,99})@"
    r"|\b((?:sk|rk|xox[abp]|gh[pousr]|github_pat|hf|glpat)[-_](?=[\w-]*\d)[\w-]{16,200}|AKIA[A-Z0-9]{16})"
    r"|PRIVATE KEY-----\s*([\w+/=\\\s]{40,8000}?)\s*-----END"
)


@dataclass(frozen=True)
class Redaction:
    # For each secret, what stands in its place.
    stand_ins: Mapping[str, str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        secrets = dict.fromkeys(
            found[found.lastindex or 0] for each in texts for found in SECRET.finditer(each)
        )
        longest_first = sorted(secrets, key=len, reverse=True)
        return cls({secret: f"<secret-{number}>" for number, secret in enumerate(longest_first, 1)})

    def hidden(self, text: str) -> str:
        for secret, stand_in in self.stand_ins.items():
            text = text.replace(secret, stand_in)
        return text

    def restored(self, text: str) -> str:
        for secret, stand_in in self.stand_ins.items():
            text = text.replace(stand_in, secret)
        return text
