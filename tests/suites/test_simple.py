import pytest
from fakes import RIGHT, Scripted, read_rows, write_rows

import specloom

WORDS = {"id": "a", "prompt": "Add one to a number.", "tests": ["assert inc(40) == 41"]}
STUB = {**WORDS, "id": 2.0, "prompt": 'def inc(x):\n    """Add one."""'}


def test_a_model_sees_the_name_and_the_examples_but_no_test():
    model = Scripted(RIGHT)
    suite = write_rows("suite.jsonl", [WORDS, {**STUB, "examples": ["inc(7) -> 8"]}])
    assert specloom.bench(suite, model=model, workers=1).passed == 2
    assert [("inc" in each, "inc(7)" in each, "41" in each) for each in model.prompts] == [
        (True, False, False),
        (True, True, False),
    ]


def test_a_completion_continues_a_stub_and_stands_alone_after_words():
    whole, body = "def inc(x):\n    return x + 1", "    return x + 1"
    samples = [("a", whole), ("a", whole.replace("+", "-")), (2, body), (2, whole), (2, "    return x")]
    write_rows("samples.jsonl", [{"task_id": name, "completion": code} for name, code in samples])
    specloom.grade(write_rows("suite.jsonl", [WORDS, STUB]), "samples.jsonl", out="out.jsonl")
    assert [row["outcome"] for row in read_rows("out.jsonl")] == [
        "passed",
        "wrong",
        "passed",
        "passed",
        "wrong",
    ]


def test_audit_runs_the_references(cli):
    stack = "class Stack:\n    def __len__(self): return 0"
    rows = [
        {**WORDS, "id": "wrong", "reference": "def inc(x): return x"},
        {**STUB, "reference": "    return x + 1"},
        {
            **WORDS,
            "id": "two",
            "tests": ["import math", "assert math.isclose(dec(inc(1)), 1)"],
            "reference": "def inc(x): return x + 1\ndef dec(x): return x - 1",
        },
        {
            "id": "class",
            "prompt": "A class Stack.",
            "tests": ["s = Stack()", "assert len(s) == 0"],
            "reference": stack,
        },
        {
            "id": "builtin",
            "prompt": "max(a, b): the longer",
            "tests": ["assert max('b', 'aa') == 'aa'"],
            "reference": "def max(a, b): return a if len(a) > len(b) else b",
        },
    ]
    audit = cli("audit", write_rows("suite.jsonl", rows), "--json").json
    assert (audit["sound"], [each["id"] for each in audit["broken"]]) == (4, ["wrong"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": None}, "its id must be"),
        ({"prompt": " "}, "is empty"),
        ({"prompt": "def dec(x): ..."}, "asks for dec"),
        ({"tests": "assert inc(1) == 2"}, "must be a list"),
        ({"tests": []}, "no assert"),
        ({"tests": ["def test_inc():\n    assert inc(1) == 2"]}, "never call test_inc"),
        ({"tests": ["assert (inc(1) == 2, 'one more')"]}, "always true"),
        ({"tests": ["assert inc(1) == 2", "inc(2) == 3"]}, "checks nothing without `assert`"),
        ({"tests": ["assert inc(1"]}, "isn't valid Python"),
        ({"tests": ["assert True"]}, "call no function"),
        ({"examples": ["inc(1)"]}, "no expected result"),
        ({"reference": 3}, "its reference must be text"),
    ],
)
def test_a_bad_record_is_named_by_its_line(cli, change, cause):
    done = cli("audit", write_rows("suite.jsonl", [WORDS, WORDS | change]))
    assert (done.status, "line 2: not a usable simple problem" in done.err, cause in done.err) == (
        2,
        True,
        True,
    ), done.err
