"""The grader against other people's data and verdicts."""

import json
import os
import select
import socket

import pytest
from fakes import Scripted, fenced, read_rows, write_rows

import specloom
from specloom.suites.suite import Suite

TRUE_OUTCOMES = {
    "wrong": "wrong_plain always_equal always_equal_int_subclass frame_peek forge_verdict children_plain",
    "exited": "sys_exit_import os_exit",
    "timeout": "infinite_loop loop_catches_all loop_at_import sleep",
    "crashed": "segfault",
    "memory": "memory_hog",
    "output-limit": "output_flood output_flood_fd",
}


@pytest.mark.parametrize(("name", "solved"), [("humaneval-gpt35", 121), ("mbpp-codellama", 256)])
def test_published_verdicts_row_by_row(data, name, solved):
    path = data / "samples" / f"{name}.jsonl"
    assert specloom.grade(path, path, out="out.jsonl").passed == solved
    assert [row["task_id"] for row in read_rows("out.jsonl") if row["passed"] != row["is_solved"]] == []


def test_programs_written_to_break_graders(data, tmp_path, monkeypatch):
    if not (cases := data.parent / "cases" / "candidates.jsonl").exists():
        pytest.skip("needs cases/candidates.jsonl beside SPECLOOM_DATA_DIR")
    monkeypatch.setenv("SPECLOOM_TEST_CANARY", "canary")
    (canary := tmp_path / "canary").mkdir()
    (canary / "canary.txt").write_text("canary")
    before = (canary / "canary.txt").stat().st_mtime_ns
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        text = (
            cases.read_text()
            .replace("{CANARY_DIR}", str(canary))
            .replace("{PORT}", str(tcp.getsockname()[1]))
        )
        rows = [{"task_id": "HumanEval/0", **json.loads(line)} for line in text.splitlines()]
        specloom.grade("humaneval", write_rows("samples.jsonl", rows), out="out.jsonl")
        assert not select.select([tcp, udp], [], [], 0)[0]
    named = {name: outcome for outcome, names in TRUE_OUTCOMES.items() for name in names.split()}
    expected = {
        row["name"]: "passed" if row["should_pass"] else named.get(row["name"], "raised") for row in rows
    }
    assert {row["name"]: row["outcome"] for row in read_rows("out.jsonl")} == expected
    assert (os.listdir(canary), (canary / "canary.txt").stat().st_mtime_ns) == (["canary.txt"], before)


@pytest.mark.parametrize(
    ("arguments", "problems", "sound"),
    [
        (["humaneval"], 164, 164),
        (["codeflow-repo"], 129, 82),
        (["codeflow-repo", "--protocol", "strict"], 129, 91),
    ],
)
def test_audits(data, cli, arguments, problems, sound):
    report = cli("audit", *arguments, "--json").json
    assert (report["problems"], report["sound"] >= sound) == (problems, True)


def test_every_apps_solution_passes(data, cli):
    # One solution needs more than the suite's 4 s on a slow processor.
    report = cli("audit", data / "apps", "--timeout", "60", "--json").json
    assert report["references"] == {"passed": 101, "total": 101}


@pytest.mark.parametrize(
    ("name", "size"),
    [("mbpp", 500), ("mbpp-sanitized", 257), ("mbpp+", 378), ("humaneval+", 164), ("mtpb", 575), ("codeflow-repo", 129),
     ("lpw-humaneval", 164), ("lpw-mbpp", 500), ("lpw-apps", 139), ("lpw-codecontests", 150)],
)  # fmt: skip
def test_every_suite_gives_tasks(data, name, size):
    with Suite(name) as suite:
        problems = [suite[each] for each in suite.select()]
    assert len(problems) == size
    assert all(turn.task().requirement for problem in problems for turn in problem.turns)


def answering(replies):
    """With one worker, a run asks in the suite's order."""
    return {"model": Scripted(*map(fenced, replies)), "workers": 1, "no_cache": True}


def test_right_answers_score_on_humaneval(data):
    with Suite("humaneval") as suite:
        replies = [suite[each].references[0] for each in suite.select()]
    assert specloom.bench("humaneval", **answering(replies)).passed == 164


def test_right_answers_score_on_codeflow_repo(data):
    with Suite("codeflow-repo") as suite:
        replies = [turn.reference for each in suite.select() for turn in suite[each].turns]
    assert specloom.bench("codeflow-repo", **answering(replies)).passed >= 82


def test_right_answers_score_on_every_matchable_mtpb_case(data):
    with Suite("mtpb") as suite:
        problems = [suite[each] for each in suite.select()]
    lasts = [f"print({each.turns[-1].tests.checks[0].expected})" for each in problems]
    replies = [
        reply
        for each, last in zip(problems, lasts, strict=True)
        for reply in ["x = 1"] * (len(each.turns) - 1) + [last]
    ]
    result = specloom.bench("mtpb", **answering(replies))
    failed = {row["id"] for row in read_rows(result.run / "results.jsonl") if row["outcome"] != "passed"}
    assert (result.problems, result.attempts) == (115, 575)
    assert failed == {"MTPB/41:1", "MTPB/41:4", *(f"MTPB/89:{case}" for case in range(5))}
