"""The names that a request asks to remove. In doubt there is none, since a definition is then kept."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

VERB = re.compile(r"(?:remov|delet|dropp?|renam|mov|replac|inlin|merg|splitt?)(?:e|es|ed|ing|s)?")
WORD = re.compile(r"\w+(?:[.'’]\w+)*|[,.;!?\n]")
NEGATION = re.compile(r"not|never|without|no|avoid|\w+n['’]t")
SENTENCE_ENDS = {*".;!?\n"}
SEPARATORS = {",", "and", "or"}
# After one of these comes a place or a reason, and no longer what is to go.
OBJECT_ENDS = SENTENCE_ENDS | {
    *"as at because but by except for from if in inside into of on out since so that to under when".split(),
    *"which while with within".split(),
}
KINDS = re.compile(r"the|its|(?:function|method|class|constant|variable|helper|import)(?:e?s)?")
AUXILIARIES = {"should", "must", "can", "is", "are", "to", "be", "gets", "get", "needs", "has"}


def names_to_remove(request: str) -> set[str]:
    """The objects of each verb such as "remove" or "rename" that isn't negated."""
    words = WORD.findall(request)
    lowered = [each.lower() for each in words]
    found = set()
    for at in (at for at, each in enumerate(lowered) if VERB.fullmatch(each)):
        clause = [*takewhile(lambda each: each.lower() not in {",", *SENTENCE_ENDS}, reversed(words[:at]))]
        if any(NEGATION.fullmatch(each.lower()) for each in clause):
            continue
        if lowered[at - 1 : at] == ["be"]:
            found.update([each for each in clause if not _is_filler(each) and each not in AUXILIARIES][:1])
        else:
            found.update(_listed([*takewhile(lambda each: each.lower() not in OBJECT_ENDS, words[at + 1 :])]))
    return {name.rpartition(".")[2] for name in found}


def _listed(words: Sequence[str]) -> Iterator[str]:
    """The last word of "the unused a, b and c", and each bare name after it. "and fix d" ends the list."""
    items: list[list[str]] = [[]]
    for word in (each for each in words if not _is_filler(each)):
        items.append([]) if word.lower() in SEPARATORS else items[-1].append(word)
    yield from items[0][-1:]
    for item in takewhile(lambda each: len(each) < 2, items[1:]):
        yield from item


def _is_filler(word: str) -> bool:
    return bool(KINDS.fullmatch(word.lower()))
