"""The detectors of detect-secrets that specloom uses, and its own for the kinds that the library lacks.

Only a detector's patterns and `analyze_string` are used. Its `analyze_line` and `verify` may send a key to
its provider to see whether it works, and are never called.
"""

import builtins
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cache

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters.heuristic import is_sequential_string
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector
from detect_secrets.plugins.keyword import DENYLIST
from detect_secrets.plugins.private_key import PrivateKeyDetector

from specloom.system.secrets.shapes import is_ordinary_words, looks_like_a_key

SHORTEST_SECRET = 4
SHORTEST_TOKEN = 6
SHORTEST_PROVIDERS_KEY = 16
# The library's own comment for a line that holds no secret, whatever it looks like.
ALLOWED = re.compile(r"pragma: ?allowlist[ -]secret")
# An address is no secret, and the detectors below find the other two better.
UNUSED_DETECTORS = ("IPPublicDetector", "BasicAuthDetector", "PrivateKeyDetector")

_SURE = "|".join(
    [
        *DENYLIST,
        r"pass_?phrase|_pass|(?:secret|access|signing|encryption|licen[cs]e)_?key",
        r"(?:api|auth|access|refresh|bearer|bot|private|secret)_?token",
    ]
)
# A name that ends so is given a secret, whatever the value looks like.
SURE_LABEL = re.compile(rf"(?:{_SURE})_?\d*$")
# Any name with one of these words may be given a secret, but so may a lexer's `token` or a dict's `key`.
POSSIBLE_LABEL = re.compile(rf"{_SURE}|token|key(?!word)|auth(?!or)|credential|(?<![a-z])pass(?![a-z])")
# Filled in when the program runs, or there to be replaced by the reader.
PLACEHOLDER = re.compile(r"""\{[\w\s.\[\]'"()!:|-]*\}|^\$\w+$|^\$[({]|%(?:\(\w+\))?s$|^<.*>$|^(.)\1*$""")
# A call, the end of a signature, or YAML's sign of a tag, an anchor or a block.
EXPRESSION = re.compile(r"[\w.]*[(\[{]|[\w.]+[)\]]+:?$|[!&*][\w-]+$|[|>]-?$")
CONSTANTS = {*dir(builtins), "true", "false", "null", "none"}


class ProvidersKeyDetector(RegexBasedDetector):
    """Keys of providers that the library doesn't know, or knows only in an older form."""

    secret_type = "Provider's key"
    denylist = (
        re.compile(r"(?:sk|rk|gsk|xox[abp]|gh[pousr]|github_pat|hf|glpat|npm|whsec)[-_][\w-]{16,}"),
        re.compile(r"AIza[\w-]{35}"),
    )


class CredentialsDetector(RegexBasedDetector):
    """Credentials that their place gives away: in an Authorization header, an address or a user's pair."""

    secret_type = "HTTP credentials"
    denylist = (
        re.compile(
            r"""(?i)authorization\W{1,8}(?:[bf]["'])?(?:bearer|basic|token|bot|api-?key) ([\w.~+/=-]{6,})"""
        ),
        re.compile(r"""(?i)authorization["']\]? ?[:=] ?b?["']([\w.~+/=-]{8,})["']"""),
        re.compile(r"""["']Bearer ([\w.~+/=-]{8,})["']"""),
        re.compile(r"""://[^/\s:@"']*:([^/\s"']+)@"""),
        re.compile(r"""(?i)auth(?: ?= ?)?\(["'][^"']*["'], ?["']([^"']+)["']\)"""),
    )
    # With no header's name before it, the word may be English: "Basic authentication".
    scheme = re.compile(r"\b(?:[Bb]earer|Basic) ([\w.~+/=-]{8,})")

    def analyze_string(self, string: str) -> Generator[str, None, None]:
        yield from super().analyze_string(string)
        yield from filter(looks_like_a_key, self.scheme.findall(string))


class LabelDetector(BasePlugin):
    """Values that are given to a name such as `password`.

    It stands in for the library's KeywordDetector, whose words it uses. That one finds one value in a line,
    misses `password: str = "x"` and values that begin with a symbol, and doesn't say what the name was.
    """

    secret_type = "Labelled value"
    _NAME = r"(?<![\w-])(?P<name>[\w-]++)"
    _QUOTED = r"""[bruf]{0,2}(?P<quote>\"\"\"|'''|\\?["'`])(?P<value>(?:\\.|[^\\])*?)(?P=quote)"""
    _GIVEN = r"""[]"'`*\\]{0,3}(?: ?: ?[\w.|\[\] ]{1,40}(?==))?\s*(?:[!=:]?=>?|:| is )[\s*]*"""
    assigned = (
        re.compile(rf"{_NAME}{_GIVEN}(?:(?:Secret\w*|Field)\((?:default=)?)?(?={_QUOTED})"),
        # The default of a variable: `os.getenv("PASSWORD", "x")`.
        re.compile(rf"""(?:get|env|default)\(["']{_NAME}["'], ?(?:default=)?{_QUOTED}"""),
        # In an address, a connection string or a command, where even code has no quotes of its own.
        re.compile(r"""(?:[;?&]|--|\bexport )(?P<name>[\w-]+)=(?P<value>[^\s;&"'`\\]+)"""),
        re.compile(r"\$\{(?P<name>\w+):-(?P<value>[^\s}]+)\}"),
        re.compile(r"<(?P<name>[\w-]+)>(?P<value>[^<]+)</"),
    )
    # `set_password("x")` and `("password", "x")` hold a secret, but `("password", "email")` doesn't.
    beside = re.compile(rf"""{_NAME}(?:["'], ?|\()(?={_QUOTED})""")
    bare = re.compile(rf"""{_NAME}["'`*]{{0,3}}[ \t]*(?P<sign>[=:])[ \t*]*(?=(?P<value>[^\s"'`=].*))""")

    def __init__(self, is_code: bool, is_prose: bool) -> None:
        self._is_code = is_code
        self._is_prose = is_prose

    def analyze_string(self, string: str) -> Generator[str, None, None]:
        for pattern in self.assigned:
            for match in pattern.finditer(string):
                if _is_secret_of(match["name"], match["value"], is_setting=not self._is_code):
                    yield match["value"]
        for match in self.beside.finditer(string):
            name, value = match["name"].lower(), match["value"]
            is_label = SURE_LABEL.search(name) or name.endswith(("token", "key"))
            if is_label and not POSSIBLE_LABEL.match(value) and _is_key_of(name, value):
                yield value
        for match in self.bare.finditer(string):
            if value := self._bare_secret(match):
                yield value

    def _bare_secret(self, match: re.Match[str]) -> str:
        """Return a value that has no quotes, unless it reads as code or as the rest of a sentence."""
        name, before = match["name"], match.string[: match.start()]
        rest = re.split(r"\s+[#;]", match["value"])[0]
        is_in_string = any(before.count(quote) % 2 for quote in "\"'`")
        if is_in_string:
            rest = re.split(r"""["'`;&]|\\n""", rest)[0]
        word = rest.partition(" ")[0].rstrip(",;")
        if word in CONSTANTS or EXPRESSION.match(word) or before.endswith("${"):
            return ""
        is_variable = is_ordinary_words(word) and bool(re.search("[._]", word))
        if self._is_code and (is_in_string or "#" in before):
            is_secret = _is_key_of(name, word)
        elif self._is_code:
            # A line of YAML in a docstring or an indented block, which is no variable's annotation.
            is_type = is_variable or len(word) <= 8 or (is_ordinary_words(word) and not word.islower())
            is_secret = (
                match.string.strip() == f"{name}: {word}" and not is_type and _is_secret_of(name, word)
            )
        elif self._is_prose:
            is_sentence = match["sign"] == ":" and word != rest
            is_doubtful = is_sentence or (is_variable and POSSIBLE_LABEL.search(word))
            is_secret = _is_key_of(name, word) if is_doubtful else _is_secret_of(name, word, is_setting=True)
        else:
            # A setting goes on to the end of its line, but a variable before a shell command doesn't.
            if f"{name}={word} " not in match.string and " " in rest:
                word = rest
            is_secret = _is_secret_of(name, word, is_setting=True)
        return word if is_secret else ""


def _is_secret_of(name: str, value: str, is_setting: bool = False) -> bool:
    """Decide whether the value that a name is given is a secret. Under a sure label, even words are."""
    label, words = (text.lower().replace("-", "_") for text in (name, value))
    # Outside code there are no lexers, so a token is a credential.
    is_token = is_setting and label.endswith(("token", "pass")) and len(value) >= SHORTEST_TOKEN
    is_constant = name.endswith("TOKEN") and value.isalpha() and len(value) >= 2 * SHORTEST_TOKEN
    if not (is_token or is_constant or SURE_LABEL.search(label)):
        return _is_key_of(name, value)
    is_message = " " in value and (value.rstrip().endswith((".", ":", "?")) or POSSIBLE_LABEL.search(words))
    is_path = "/" in value and is_ordinary_words(value.lstrip("/.~"))
    return not (is_message or is_path or words in label)


def _is_key_of(name: str, value: str) -> bool:
    """Decide the same where the name or the place leaves doubt, so that the value has to look the part."""
    label = name.lower().replace("-", "_")
    if re.search(_SURE, label) and re.fullmatch(r"[^\s_./\\]*[a-z][\d@#$!][^\s_./\\]*", value):
        return True
    return bool(POSSIBLE_LABEL.search(label)) and looks_like_a_key(value)


def find_labelled(lines: Sequence[str], is_code: bool, is_prose: bool) -> Iterator[str]:
    """Yield the values that a name or a header marks as secret."""
    detectors = (LabelDetector(is_code, is_prose), CredentialsDetector())
    for line in lines:
        if ALLOWED.search(line):
            continue
        for detector in detectors:
            for value in detector.analyze_string(line):
                if not _is_dummy(value.strip()):
                    yield value.strip()


def _is_dummy(value: str) -> bool:
    if len(value) < SHORTEST_SECRET or POSSIBLE_LABEL.fullmatch(value.lower()):
        return True
    return bool(PLACEHOLDER.search(value)) or is_sequential_string(value)


def find_providers_keys(lines: Sequence[str]) -> Iterator[str]:
    """Yield the keys that are known by their form, whatever stands before them."""
    text = "\n".join(line for line in lines if not ALLOWED.search(line))
    for pattern in _providers_patterns() if text else ():
        for match in pattern.finditer(text):
            # A pattern's group is the key in some detectors, and only its first letters in others.
            group = 1 if pattern.groups and len(match[1] or "") >= SHORTEST_PROVIDERS_KEY else 0
            start = match.start(group) + len(match[group]) - len(match[group].lstrip(' \t\n=:"'))
            # Some patterns stop before the key does.
            key = re.compile(r"[\w+/=.:-]*[\w=]").match(text, start)
            is_mid_word = text[start - 1 : start].isalnum() and text[start - 2 : start] != "\\n"
            if key and not is_mid_word and not is_ordinary_words(key[0]):
                yield key[0]


@cache
def _providers_patterns() -> list[re.Pattern[str]]:
    detectors: list[BasePlugin] = [ProvidersKeyDetector()]
    kinds: Mapping[str, type[BasePlugin]] = get_mapping_from_secret_type_to_class()
    for kind in kinds.values():
        if kind.__name__ not in UNUSED_DETECTORS:
            detectors.append(kind())
    patterns: list[re.Pattern[str]] = []
    for detector in detectors:
        if isinstance(detector, RegexBasedDetector):
            patterns += detector.denylist
    return patterns


def find_private_keys(text: str) -> Iterator[str]:
    """Yield each line of a private key. The library finds only its heading, which is no secret."""
    headings = [*PrivateKeyDetector.denylist, re.compile("BEGIN ENCRYPTED PRIVATE KEY")]
    for heading in headings if "PRIVATE KEY" in text or "PuTTY" in text else ():
        for match in heading.finditer(text):
            body = text[match.end() : match.end() + 20_000].partition("--END")[0].partition("```")[0]
            lines = re.findall(r"[A-Za-z0-9+/]{8,}=*", re.sub(r"\\+[rn]", "\n", body))
            # Code that only names the heading has no key after it.
            if any(len(line) >= 32 and looks_like_a_key(line) for line in lines[:6]):
                yield from filter(looks_like_a_key, lines)
