"""All the examples that stand inside a requirement or a docstring, in any of the forms that are read."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from specloom.core.task import Example, Origin
from specloom.spec.examples.bug_reports import without_wrong_outputs
from specloom.spec.examples.callee import Callee
from specloom.spec.examples.doctests import read_doctests
from specloom.spec.examples.input_output import arrow_examples, labelled_examples
from specloom.spec.examples.parser import MAX_EXAMPLES, Unread
from specloom.spec.examples.scripts import read_scripts
from specloom.spec.examples.sentences import sentence_examples
from specloom.spec.examples.tables import table_examples

ANY_ORDER = re.compile(
    r"\b(?:return|answer|result|output)\w*+ [^.\n]{0,80}\bin \W{0,2}any order", re.IGNORECASE
)


def find_examples(
    text: str, name: str, origin: Origin = "requirement", callee: Callee | None = None
) -> list[Example]:
    """Examples that give only inputs and outputs are read if there is a `callee` to call with them."""
    return _distinct(_in_any_form(without_wrong_outputs(text), name, origin, callee))


def find_all(text: str, name: str, callee: Callee) -> Iterator[Example | Unread]:
    """The examples, and what only looks like one."""
    return _in_any_form(without_wrong_outputs(text), name, "requirement", callee)


def find_by_value(text: str, name: str, origin: Origin = "requirement") -> list[Example]:
    """For benchmarks, whose scores depend on what is visible: doctests, compared with `==`, and sentences."""
    doctests, prose = read_doctests(text, name, origin, by_value=True)
    return _distinct([*_distinct(doctests), *sentence_examples(prose, name, origin)])


def _in_any_form(text: str, name: str, origin: Origin, callee: Callee | None) -> Iterator[Example | Unread]:
    doctests, prose = read_doctests(text, name, origin, by_value=False)
    in_code, words = read_scripts(prose, name, origin)
    callee = callee and replace(callee, unordered=bool(ANY_ORDER.search(text)))
    with_calls = [doctests, in_code, sentence_examples(words, name, origin)]
    without = (
        [labelled_examples(prose, callee, origin), table_examples(prose, callee, origin)] if callee else []
    )
    any_found = False
    for form in [*with_calls, *without]:
        for example in form:
            any_found = any_found or isinstance(example, Example)
            yield example
    if callee:
        yield from arrow_examples(prose, callee, origin, only_announced=any_found)


def _distinct(examples: Iterable[Example | Unread]) -> list[Example]:
    """Stops at one over the limit, which is enough for the caller to refuse them."""
    found: dict[str, Example] = {}
    for example in examples:
        if isinstance(example, Example):
            found.setdefault(example.text, example)
        if len(found) > MAX_EXAMPLES:
            break
    return list(found.values())
