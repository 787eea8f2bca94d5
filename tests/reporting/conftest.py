import re

import pytest
from fakes import RIGHT, WRONG, Scripted, inc_problem, write_rows

import specloom


@pytest.fixture
def run_of():
    """A real run on twelve problems, which passes those with the given numbers."""

    def make(name, passing, wrong=WRONG, **settings):
        suite = write_rows("suite.jsonl", [inc_problem(f"T/{number}") for number in range(12)])
        model = Scripted(
            lambda prompt: RIGHT if int(re.search(r"T/(\d+)", prompt)[1]) in passing else wrong, name=name
        )
        return str(specloom.bench(suite, model=model, run_dir=re.sub(r"\W", "", name), **settings).run)

    return make
