"""What the project's tests say of a change. The comparison's findings are given, so only pytest runs."""

from dataclasses import replace
from pathlib import Path

import pytest
from fakes import Scripted, fenced
from projects import pytest_passes
from repositories import commit, write

import specloom
from specloom.core.behaviour import Change, Difference
from specloom.core.errors import InputError
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.review.request import ReviewRequest
from specloom.pipeline.review.run import run_review
from specloom.pipeline.review.suites import Suites
from specloom.project.versions import TwoVersions
from specloom.system.settings import load_settings

pytestmark = pytest.mark.slow

OLD = "def fee(total):\n    return 0 if total > 100 else 5\n"
NEW = OLD.replace("5", "6")
TEST = "from fees import fee\n\n\ndef test_fee():\n    assert fee(20) == 5\n"
NODE = "test_fees.py::test_fee"
DIFFERENCE = Difference(
    "fee(20)",
    "5",
    "6",
    test_of_old="from fees import fee\nassert fee(20) == 5",
    test_of_new="from fees import fee\nassert fee(20) == 6",
)
DIFFERS = Change("fees.py::fee", "differs", (DIFFERENCE,), 9, reached_by=(NODE,))
KEY = "ghp_" + "q7Zp2LmX9vRtB4nK8sWd1YcF6hJu3EaG5oTi"


@pytest.fixture
def review(monkeypatch):
    def run(before, after, *found, callbacks=None, output=None, **options):
        def compare(versions, proposed=None):
            run.versions, run.proposed = versions, proposed
            return list(found)

        monkeypatch.setattr(TwoVersions, "compare", compare)
        commit({"pyproject.toml": "", "fees.py": OLD, "test_fees.py": TEST, **before})
        write(after)
        if callbacks:
            return run_review(ReviewRequest(output=output), load_settings({}), callbacks)
        return specloom.review(**options)

    return run


def blamed(result):
    tests = result.to_json()["tests"]
    return result.status, tests["broken"], tests["weakened"]


def test_a_test_that_passed_and_fails_now_is_broken(review):
    always = "def test_never_passed():\n    assert 0\n"
    result = review({"test_other.py": always}, {"fees.py": NEW}, DIFFERS)
    assert blamed(result) == ("failed", [NODE], [])
    assert result.broken[0].failure.startswith("assert 6 == 5")
    assert result.notes == ("These fail on the old code too: test_other.py::test_never_passed.",)


def test_a_failure_that_does_not_come_again_is_not_blamed(review, monkeypatch):
    runs = TwoVersions.suite_runs.func

    def with_bad_luck(versions):
        before, after = runs(versions)
        return before, after.with_only([replace(case, outcome="failed") for case in after.cases.values()])

    monkeypatch.setattr(TwoVersions, "suite_runs", property(with_bad_luck))
    result = review({}, {"fees.py": OLD + "\n"})
    assert (result.broken, result.notes) == ((), (f"Flaky, since they failed once and then passed: {NODE}.",))


@pytest.mark.parametrize("conftest", ["", "import fees\n"])
def test_a_file_that_does_not_parse_is_named(review, conftest):
    result = review({"conftest.py": conftest}, {"fees.py": "def fee(:\n"})
    assert blamed(result) == ("failed", [NODE], [])
    assert "fees.py wasn't compared, since it doesn't parse (line 1" in result.reason


HELPED = "from fees import fee\nfrom helpers import check\n\n\ndef test_fee():\n    check(fee(20), 5)\n"
LISTED = "import pytest\nfrom fees import fee\n\n\n@pytest.mark.parametrize('n', [%s])\ndef test_fee(n):\n    assert fee(n) < 6\n"
SKIPPING = "import pytest\n\n\n@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n"


@pytest.mark.parametrize(
    ("before", "after", "fate"),
    [
        ({}, {"test_fees.py": TEST.replace("==", ">=")}, "edited"),
        ({}, {"test_fees.py": None}, "deleted"),
        ({}, {"test_fees.py": "import pytest\npytestmark = pytest.mark.xfail\n" + TEST}, "skipped"),
        ({}, {"test_fees.py": TEST + "\n\ndef test_fee():\n    pass\n"}, "edited"),
        ({"fake.py": OLD}, {"test_fees.py": TEST + "from fake import fee\n"}, "edited"),
        ({}, {"conftest.py": SKIPPING}, "skipped"),
        ({}, {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k \"not fee\"'\n"}, "skipped"),
        ({"test_fees.py": LISTED % "20, 200"}, {"test_fees.py": LISTED % "200"}, "deleted"),
        (
            {
                "test_fees.py": None,
                "tests/test_fees.py": HELPED,
                "tests/helpers.py": "def check(a, b): assert a == b",
            },
            {"tests/helpers.py": "def check(a, b): pass"},
            "edited",
        ),
    ],
)
def test_a_test_that_gave_way_is_weakened(review, before, after, fate):
    write({"test_fees.py": ""})
    result = review(before, {"fees.py": NEW, **after}, DIFFERS)
    (test,) = result.weakened
    assert (result.status, result.broken, NODE in test.node, test.fate) == ("unverified", (), True, fate)
    assert test.node in result.reason


def test_a_test_that_was_updated_pins_the_change_and_is_named(review):
    result = review({}, {"fees.py": NEW, "test_fees.py": TEST.replace("5", "6")}, DIFFERS)
    assert (blamed(result), result.changes[0].pinned_by) == (("verified", [], [NODE]), (NODE,))


def test_a_new_test_pins_the_change_and_the_old_tests_are_not_run_again(review, monkeypatch):
    reruns, rerun = [], Suites.rerun
    monkeypatch.setattr(
        Suites, "rerun", lambda *arguments: reruns.append(set(arguments[2])) or rerun(*arguments)
    )
    tests = "import math\n" + TEST + "\n\ndef test_edge():\n    assert fee(math.floor(100)) == 0\n"
    after = {"fees.py": OLD.replace(">", ">="), "test_fees.py": tests, "pyproject.toml": "[tool.ruff]\n"}
    edge = "test_fees.py::test_edge"
    result = review({}, after, replace(DIFFERS, reached_by=(NODE, edge)))
    assert (result.status, result.changes[0].pinned_by, reruns) == ("verified", (edge,), [{edge}, {edge}])


def test_a_test_that_follows_a_rename_to_another_file_is_not_accused(review):
    moved = {"prices.py": OLD.replace("fee", "charge"), "fees.py": None, "test_fees.py": None}
    moved["test_prices.py"] = TEST.replace("fees", "prices").replace("fee", "charge")
    result = review({}, moved, Change("prices.py::charge", "same"))
    assert blamed(result) == ("verified", [], [])
    old = review.versions.old
    assert ("fees.py" in old.codebase.paths, "prices.py" in old.codebase.paths) == (True, False)


def test_a_test_that_only_follows_a_rename_pins_nothing(review):
    after = {"fees.py": OLD.replace("fee", "charge").replace(">", ">=")}
    after["test_fees.py"] = TEST.replace("import fee", "import charge").replace("fee(20)", "charge(20)")
    result = review({}, after, Change("fees.py::charge", "added", reached_by=(NODE,)))
    assert (blamed(result), result.changes[0].pinned_by) == (("unverified", [], []), ())


def test_a_moved_test_that_fails_is_broken(review):
    result = review({}, {"fees.py": NEW, "test_fees.py": None, "test_moved.py": TEST}, DIFFERS)
    assert blamed(result) == ("failed", ["test_moved.py::test_fee"], [])


@pytest.mark.parametrize(("check", "status"), [("fee(20) == 5", "unverified"), ("fee(100) == 0", "verified")])
def test_importing_a_new_name_pins_only_that_name(review, check, status):
    code = OLD.replace(">", ">=") + "\n\ndef tax():\n    return 1\n"
    tests = f"from fees import fee, tax\n\ndef test_fee():\n    assert {check}\n\ndef test_tax():\n    assert tax()\n"
    added = Change("fees.py::tax", "added", reached_by=("test_fees.py::test_tax",))
    result = review({}, {"fees.py": code, "test_fees.py": tests}, DIFFERS, added)
    assert (blamed(result), result.changes[1].pinned_by) == ((status, [], []), added.reached_by)


def test_what_a_new_module_runs_on_import_is_pinned_by_a_test_that_needs_it(review):
    after = {"step.py": "STEP = 1\n\n\ndef unused():\n    return 2\n"}
    after["test_step.py"] = "def test_step():\n    assert __import__('step')\n"
    unused = Change("step.py::unused", "added", untested_lines=("step.py:5",))
    result = review({}, after, Change("step.py::STEP", "added"), unused)
    assert [change.pinned_by for change in result.changes] == [("test_step.py::test_step",), ()]


def test_a_new_test_that_fails_and_a_suite_that_cannot_run_leave_it_unverified(review):
    result = review({}, {"test_new.py": "def test_new():\n    assert 0\n"})
    assert (result.status, result.reason) == (
        "unverified",
        "the new test test_new.py::test_new fails: assert 0",
    )
    result = review({"conftest.py": "import absent\n"}, {"fees.py": OLD + "\n"})
    assert (result.status, "tests can't run" in result.reason) == ("unverified", True)


def test_a_data_file_needs_a_test_that_pins_it_and_docs_need_none(review):
    test = "def test_it():\n    assert open('a.csv').read() == '%s'\n"
    before = {"a.csv": "1", "b.csv": "1", "README.md": "1", "test_data.py": test % 1}
    result = review(before, {"a.csv": "2", "b.csv": "2", "README.md": "2", "test_data.py": test % 2})
    assert {file.path: file.pinned_by for file in result.other_files} == {
        "a.csv": ("test_data.py::test_it",),
        "b.csv": (),
    }
    assert (result.status, "README.md" in result.notes[0]) == ("unverified", True)
    assert specloom.review(files=["a.csv", "README.md"]).status == "verified"


def test_no_secret_reaches_the_sandbox_the_model_or_the_result(review):
    keyed = OLD.replace("    return", f"    token = '{KEY}'\n    return")
    before = {".env": "A=1", "gone.pem": "1", ".settings": f"token = {KEY}", "fees.py": keyed}
    after = {".env": "A=2", "gone.pem": None, ".settings": "", "fees.py": OLD}
    model = Scripted(fenced("n = 100\nprint(fee(n))"))
    found = Change("fees.py::fee", "differs", (Difference("fee(1)", repr(KEY), "5"),))
    result = review(before, after, found, model=model, no_cache=True)
    assert [path.name for path in review.versions.old.files] == ["fees.py"]
    assert review.proposed == {"fees.py::fee": ["n = 100\nfee(n)"]}
    assert "-    token = '<secret-1>'" in model.prompts[0]
    assert result.changes[0].differences[0].old == "'<secret>'"


@pytest.mark.parametrize(("answer", "status"), [(True, "verified"), (False, "unverified")])
def test_answers_are_kept_as_tests(review, answer, status):
    wrong = Difference("fee(1)", "5", "6", test_of_old="assert True", test_of_new="assert True")
    found = Change("fees.py::fee", "differs", (DIFFERENCE, wrong, Difference("fee(<Order>)", "5", "6")))
    callbacks = Callbacks(intends=lambda change, difference: answer)
    result = review(
        {"test_fees.py": ""}, {"fees.py": NEW}, found, callbacks=callbacks, output=Path("test_kept.py")
    )
    assert (result.status, result.files) == (status, (Path("test_kept.py"),))
    assert (Path("test_kept.py").read_text().count("def test"), pytest_passes("test_kept.py")) == (1, answer)
    assert "fee(1) has no test, since its test didn't hold" in result.notes[0]
    assert "fee(<Order>) has no test, since it can't be written" in result.notes[1]


def test_an_edit_during_the_questions_is_noticed_and_loses_no_answer(review):
    def edit_and_agree(name):
        return Callbacks(intends=lambda change, difference: write({name: "# mine\n"}) or True)

    result = review({"test_fees.py": ""}, {"fees.py": NEW}, DIFFERS, callbacks=edit_and_agree("fees.py"))
    assert (result.status, result.reason) == ("unverified", "fees.py changed during the review")
    with pytest.raises(InputError, match=r"assert fee\(20\) == 6"):
        review({}, {"fees.py": NEW}, DIFFERS, callbacks=edit_and_agree("kept.py"), output=Path("kept.py"))
    assert Path("kept.py").read_text() == "# mine\n"


def test_the_file_for_answers_is_settled_before_any_question(review):
    callbacks = Callbacks(intends=lambda change, difference: pytest.fail("asked"))
    with pytest.raises(InputError, match="exists, so it was left alone"):
        review({}, {"fees.py": NEW}, DIFFERS, callbacks=callbacks, output=Path("test_fees.py"))
