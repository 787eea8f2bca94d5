import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fakes import fenced, inc_problem, write_rows

import specloom
from specloom.core.errors import SandboxError

TESTS = {
    "asserts": "assert True\n    assert candidate(1) == 2\n    assert candidate(2) == 3\n    assert candidate(9) == 10",
    "loop": "for given, wanted in [(1, 2), (2, 3), (9, 10)]:\n        assert candidate(given) == wanted",
    "set-up": "got = candidate(1)\n    assert got == 2\n    got = candidate(2)\n    assert got == 3\n    got = candidate(9)\n    assert got == 10",
    "helper": "for each in (1, 2, 9):\n        same(candidate(each), each + 1)\ndef same(got, wanted):\n    assert got == wanted",
}
FAIR = {
    "parses": ("assert eval(candidate(1)) == 2", "'2'", "'2 +'", (0, 1)),
    "own-loop": (
        "for each in candidate(1):\n        assert each == 0\n    assert candidate(1) == [0]",
        "[0]",
        "[0] * 99",
        (1, 2),
    ),
    "stale": (
        "got = candidate(0)\n    assert got == 1\n    got = candidate(1)\n    assert got == 2\n    assert got > 0",
        "x + 1",
        "1 // (1 - x)",
        (1, 3),
    ),
    "raising": (
        "try:\n        candidate(0)\n        assert False\n    except ZeroDivisionError:\n        pass\n    assert candidate(1) == 2",
        "2 // x",
        "3 // x",
        (1, 2),
    ),
}
BROKEN = inc_problem("broken", "assert candidate(1) == 2\n    check(inc)")
NEEDY = inc_problem("needy", "import absent_package\n    assert candidate(1) == 2")
ECHO = {
    "question_id": "echo",
    "question_content": "Print the number.",
    "public_test_cases": [{"input": f"{each}\n", "output": f"{each}\n"} for each in (1, 2, 3, 4)],
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    rows = [*(inc_problem(name, test) for name, test in TESTS.items()), BROKEN, NEEDY, ECHO]
    for name, (test, right, *_) in FAIR.items():
        rows.append({**inc_problem(name, test), "canonical_solution": f"    return {right}"})
    return write_rows(tmp_path_factory.mktemp("grader") / "suite.jsonl", rows)


@pytest.fixture(scope="module")
def grader(suite):
    with specloom.Grader(suite, workers=2, timeout=0.3) as grader:
        yield grader


@pytest.mark.parametrize(
    "reply",
    [
        "    return x + 1",
        "return x + 1",
        "def inc(x):\n    return x + 1\n\nprint(inc(int(input())))",
        "<think>return x - 1</think>Here it is:\n```python\ndef inc(x):\r\n    return x + 1\n```\nEnjoy!",
    ],
)
def test_a_reply_a_program_or_a_body(grader, reply):
    score = grader.score("asserts", reply)
    assert (score.passed, score.outcome, score.tests_passed, score.tests_total) == (True, "passed", 3, 3)


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize(
    ("body", "outcome", "passed"),
    [
        ("return 0 if x == 1 else x + 1", "wrong", 2),
        ("return x + 1 + 0 // (x - 2)", "raised", 2),
        ("import os\n    return x + 1 if x == 1 else os._exit(0)", "exited", 1),
        ("while x == 2:\n        pass\n    return 0", "wrong", 0),
        ("return (", "syntax", 0),
    ],
)
def test_the_share_of_tests_has_one_total_whatever_the_program_does(grader, name, body, outcome, passed):
    score = grader.score(name, fenced(f"def inc(x):\n    {body}"))
    assert (score.passed, score.outcome, score.tests_passed, score.tests_total) == (False, outcome, passed, 3)


@pytest.mark.parametrize("name", FAIR)
def test_a_program_earns_only_the_tests_that_it_passes(grader, name):
    *_, wrong, expected = FAIR[name]
    score = grader.score(name, f"    return {wrong}")
    assert (score.tests_passed, score.tests_total) == expected


@pytest.mark.parametrize(
    "line", ["print(n) if n else print(0)", "[print(each) for each in [n]]", "n and print(n)"]
)
def test_a_script_may_print_from_an_expression(grader, line):
    assert grader.score("echo", fenced(f"n = int(input())\n{line}")).passed


def test_a_score_has_the_verdict_of_grade(grader, suite):
    program = "def inc(x):\n    return x + 1 if x == 1 else 0\n"
    specloom.grade(
        suite, write_rows("in.jsonl", [{"task_id": "asserts", "solution": program}]), out="out.jsonl"
    )
    detail = grader.score("asserts", program).detail
    assert detail == "candidate(2) == 3: expected 3, got 0"
    assert detail in open("out.jsonl").read()  # noqa: SIM115


def test_reward_as_trl_calls_it(grader):
    completions = [
        [{"role": "assistant", "content": fenced("def inc(x):\n    return x + 1")}],
        fenced("n = int(input())\nprint(n if n > 1 else 0)"),
        "I can't.",
        [{"role": "assistant", "content": None}],
    ]
    ids = ["loop", "echo", "loop", "echo"]
    rewards = grader.reward(
        prompts=[""] * 4, completions=completions, completion_ids=[], task_id=ids, trainer_state=None
    )
    assert (rewards, grader.reward.__name__) == ([1.0, 0.75, 0.0, 0.0], "reward")


def assistant(content):
    return {"role": "assistant", "content": content}


RIGHT_INC, WRONG_INC = fenced("def inc(x):\n    return x + 1"), fenced("def inc(x):\n    return None")
TOOL_CALL = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "look"}}]}


def tool(content):
    return {"role": "tool", "name": "look", "content": content}


@pytest.mark.parametrize(
    ("messages", "reward"),
    [
        ([assistant(WRONG_INC), tool(RIGHT_INC)], 0),
        ([TOOL_CALL, tool(RIGHT_INC)], 0),
        ([tool(RIGHT_INC)], 0),
        ([assistant(RIGHT_INC), tool(WRONG_INC)], 1),
        ([assistant(RIGHT_INC), tool([{"type": "image"}]), TOOL_CALL, tool("ok")], 1),
        ([assistant(RIGHT_INC), tool("ok"), assistant("All the tests pass.")], 1),
        ([assistant(WRONG_INC), tool("failed"), assistant(RIGHT_INC)], 1),
        ([assistant(RIGHT_INC), tool("ok"), assistant(WRONG_INC)], 0),
        ([assistant(RIGHT_INC), tool("ok"), assistant(fenced("def inc(x):\n    return ("))], 0),
    ],
)
def test_reward_grades_the_assistants_last_code_and_never_a_tools_output(grader, messages, reward):
    assert grader.reward([messages], ["loop"]) == [reward]


def test_a_closing_remark_does_not_replace_a_script(grader):
    messages = [assistant(fenced("print(input())")), tool("ok"), assistant("It works, so I am done.")]
    assert grader.reward([messages], ["echo"]) == [1]


def test_prompts_leave_out_broken_problems_and_hidden_tests(grader):
    assert list(grader.prompts("loop,echo")) == ["loop", "echo"]
    prompts = grader.prompts()
    assert (
        bool({"broken", "needy"} & prompts.keys()),
        "def inc(x)" in prompts["asserts"],
        "10" in prompts["asserts"],
    ) == (
        False,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"completions": ["    return 1"], "task_id": ["broken"]}, "calls itself"),
        ({"completions": ["    return 1"], "task_id": ["needy"]}, "absent_package.*`python`"),
        ({"completions": ["    return 1"], "task_id": ["nothing"]}, "no problem 'nothing'"),
        ({"completions": ["    return 1"]}, "task_id column"),
        ({"completions": [3], "task_id": ["loop"]}, "must be text"),
    ],
)
def test_what_cannot_be_judged_is_never_a_reward_of_zero(grader, arguments, message):
    with pytest.raises(specloom.SpecloomError, match=message):
        grader.reward(**arguments)


def test_a_failed_sandbox_raises(grader, monkeypatch):
    def fail(*_):
        raise SandboxError("The sandbox stopped.")

    monkeypatch.setattr("specloom.sandbox.pool.SandboxPool.run", fail)
    with pytest.raises(specloom.SpecloomError, match="sandbox stopped"):
        grader.reward(["    return x + 1"], ["loop"])


def test_threads_each_get_their_own_verdict(grader):
    with ThreadPoolExecutor(8) as pool:
        scores = pool.map(lambda n: grader.score("asserts", f"    return x + {n}"), range(40))
    assert [each.detail.rpartition("got ")[2] for each in scores] == [
        str(n + 1) * (n != 1) for n in range(40)
    ]


FORKING = """
import os, sys, threading, specloom
grader, ending = specloom.Grader(sys.argv[1], workers=2), threading.Event()
def keep_busy():
    while not ending.is_set():
        assert grader.score("loop", "    return x + 1").passed
(thread := threading.Thread(target=keep_busy)).start()
for number in range(3):
    if not (pid := os.fork()):
        right, wrong = grader.reward(["    return x + 1", "    return 0"], ["loop", "loop"])
        grader.close()
        sys.exit((right, wrong) != (1, 0))
    assert os.waitpid(pid, 0)[1] == 0
ending.set()
thread.join()
assert grader.score("loop", "    return x + 1").passed
# This child outlives the grader, whose closing must not wait for it.
reading, writing = os.pipe()
if not os.fork():
    os.close(writing)
    os._exit(len(os.read(reading, 1)))
grader.close()
"""


def test_a_fork_has_its_own_sandbox_and_leaves_its_parents_alone(suite, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-W", "ignore:This process", "-c", FORKING, suite]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, env={**os.environ, "TMPDIR": str(scratch)}
    )
    assert (done.returncode, done.stderr, os.listdir(scratch)) == (0, "", [])


def test_its_reward_can_be_sent_to_a_new_process(grader):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(grader.reward, (["    return x + 1"], ["loop"])) == [1.0]


def test_a_closed_one_says_so(grader):
    with pickle.loads(pickle.dumps(grader)) as copy:
        assert copy.score("loop", "    return x + 1").passed
    with pytest.raises(specloom.SpecloomError, match="closed"):
        copy.score("loop", "")
