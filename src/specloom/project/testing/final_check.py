"""The last word on a change: the user's own pytest, on the very files that would be delivered.

One run of the project's suite checks the deciding tests, checks for regressions and measures reach.
pytest starts again only for what that run can't show:

- the examples' test file, and named tests that plain pytest doesn't run, by themselves;
- the deciding tests under other hash seeds and time zones, if the code could depend on those;
- the changed files' doctests, if the project's pytest runs none;
- a failing test that may be flaky;
- the suite without what the model added to it, which could hide a fault.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Outcome, Reach
from specloom.core.wording import counted, listed
from specloom.edits.changed_tests import without_additions
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import ALL_TESTS, Case, Files, Report, as_argument, files_of_tests
from specloom.project.reach import Obligation, checkpoints_of, obligation_to_call, obligations_of, reach_of
from specloom.project.scope import Scope
from specloom.project.testing.baseline import Baseline, ProjectSuite, limit_after
from specloom.project.testing.causes import known_cause
from specloom.project.testing.comparison import RunComparison, gravest, status_objections, unconfirmed
from specloom.project.testing.deciding import DecidingTests
from specloom.project.testing.docstring_tests import (
    files_with_doctests,
    own_doctest,
    run_doctests,
    run_own_doctest,
)
from specloom.project.testing.flaky import clear_flaky_failures
from specloom.project.testing.mentions import names_used_by
from specloom.project.testing.seeds_and_zones import may_vary, try_variations
from specloom.python.codebase import Codebase
from specloom.python.indents import shifted_out
from specloom.python.members import used_by
from specloom.python.syntax import Function
from specloom.sandbox.inside.checkpoints import FLAGS
from specloom.workers.threads import in_background

MOST_FLAKY, MOST_NAMED = 5, 10
NO_PYTEST = unconfirmed(
    "the project's interpreter has no pytest, and is too old for specloom's. Install pytest there"
)


@dataclass(frozen=True)
class FinalCheck:
    """What the final check of any patch goes by."""

    scope: Scope
    baseline: Baseline
    deciding: DecidingTests
    # The subject's docstring holds examples, so its doctest must pass.
    needs_own_doctest: bool = False

    def run(
        self, patched: PatchedProject, example_tests: Files, delivers_examples: bool = True
    ) -> CheckResult:
        """Judge a patch. The deciding tests and the examples must pass, and no other test may do worse.

        The suite runs with the examples' test file in place, if that is to be delivered.
        """
        obligations = self.obligations(patched)
        result = _FinalCheckRun(self, patched, example_tests, delivers_examples, obligations).judge()
        if not result.passed and FLAGS in result.got:
            # A tool that compiles Python itself, such as numba, doesn't know our checkpoints.
            result = _FinalCheckRun(self, patched, example_tests, delivers_examples, None).judge()

        tests = patched.changed_tests
        # An old test that was altered may need what was added. The user has to agree to both.
        if result.passed and (tests.new_files or tests.new_members) and not tests.altered:
            bare = without_additions(patched.codebase, patched.project.named_files).patch
            if bare and bare != patched.codebase.patch:
                alone = self.run(patched.with_patch(bare), example_tests, delivers_examples)
                if not alone.passed:
                    return replace(
                        alone, got=alone.got + ". That is without what the change adds to the tests"
                    )
        return result

    def obligations(self, patched: PatchedProject) -> list[Obligation]:
        """What the passing checks must run."""
        subject, codebase = patched.subject, patched.codebase
        if subject and self.scope.purpose == "check":
            return obligation_to_call(codebase, patched.paths[0], subject.task.qualified_name)
        if subject:
            # In a file that is written anew, the code that the user gave with the stub is no change.
            (path,), given = patched.paths, subject.target.original or subject.task.preamble.encode()
            project = patched.project.codebase
            files = list(dict.fromkeys([*project.paths, path]))
            old = Codebase(files, lambda file: given if file == path else project.data(file), project.is_test)
            codebase = old.with_patch(patched.patch)
        return obligations_of(codebase)


class _FinalCheckRun:
    """The final check of one patch. With no `obligations`, it has no checkpoints and measures no reach."""

    def __init__(
        self,
        check: FinalCheck,
        patched: PatchedProject,
        example_tests: Files,
        delivers_examples: bool,
        obligations: Sequence[Obligation] | None,
    ) -> None:
        self._check, self._patched, self._obligations = check, patched, obligations
        self._project, self._example_tests = patched.project, example_tests
        self._comparison = RunComparison(patched, check.scope.allow_failing)
        self._files = {**patched.files, **example_tests}
        self._suite_files = self._files if delivers_examples else patched.files
        self._generated = [self._project.relative(path) for path in example_tests]
        self._is_check = check.scope.purpose == "check"
        # Under `check` nothing changes, so the first run of the deciding tests stands.
        self._deciding = DecidingTests() if self._is_check else check.deciding
        self._own = patched.changed_tests.own
        self._required = [*self._deciding.nodes, *self._generated, *self._own]
        self._suites = [] if self._is_check else list(check.baseline.suites_for(patched.paths))
        # Every run on the new code.
        self._reports: list[Report] = [check.deciding.before] if self._is_check else []

        # Watching is slow, and a test that passed on the old code is no evidence for a change.
        failed_before = {name for case in self._deciding.before.failing for name in (case.node, case.test)}
        watched = [name for name in self._deciding.nodes if patched.subject or name in failed_before]
        self._plan = replace(patched.plan(), watched=[*watched, *self._generated, *self._own])
        if obligations is not None:
            checkpoints = [*patched.plan_with_calls().checkpoints, *checkpoints_of(obligations)]
            self._plan = replace(self._plan, checkpoints=list(dict.fromkeys(checkpoints)))

    def judge(self) -> CheckResult:
        apart = in_background(self._run_apart)
        suite_reports, objections = [], []
        for index in range(len(self._suites)):
            report, own_objections = self._run_suite(index)
            suite_reports.append(report)
            objections += own_objections
        apart_objection = apart.result()
        if apart_objection and not objections and self._is_suites_to_judge(apart_objection.test):
            # The runs without the suite say nothing, then.
            self._reports = []
            apart_objection = try_variations(self._changed_code()[0], self._vary_suite)
        objections = [*filter(None, [apart_objection]), *objections]
        self._reports += suite_reports
        if any(report.lacks_pytest for report in self._reports):
            return NO_PYTEST
        # Each of these is worth asking only once the rest has passed.
        for find_objections in (
            self._find_unrun_tests,
            self._find_unmended_tests,
            self._find_files_left_behind,
            self._run_doctests,
        ):
            objections = objections or find_objections()

        worst = gravest(objections)
        if worst:
            return _with_other_failures(worst, objections)
        if self._check.deciding.doubt:
            return unconfirmed(self._check.deciding.doubt)
        summary = CheckResult(Outcome.PASSED) if self._is_check else self._summarise(suite_reports)
        return replace(summary, reach=self._measure_reach())

    def _run_suite(self, index: int) -> tuple[Report, list[CheckResult]]:
        suite = self._suites[index]

        def run_only(nodes: Sequence[str]) -> Report:
            plan = replace(self._plan, only=nodes)
            return suite.run(self._project.runner, self._suite_files, plan, self._required)

        after = run_only(())
        objections = self._object_to(suite, after)
        if self._fails_required_test(after):
            return after, objections
        if objections and suite.before.is_remembered:
            self._suites[index] = suite = self._check.baseline.run_afresh(suite)
            objections = self._object_to(suite, after)

        nodes = {objection.test for objection in objections}
        nodes |= {case.node for case in after.failing if case.test in self._deciding.flaky}
        if 0 < len(nodes) <= MOST_FLAKY and nodes <= after.cases.keys():
            failed = [after.cases[node] for node in sorted(nodes)]
            after = clear_flaky_failures(run_only, after, failed, self._deciding.flaky)
            objections = self._object_to(suite, after)
        return after, objections

    def _object_to(self, suite: ProjectSuite, after: Report) -> list[CheckResult]:
        # A flaky test that happened to pass in the suite is known to fail on the old code too.
        flaky = {
            case.node: case for case in self._deciding.before.failing if case.test in self._deciding.flaky
        }
        before = self._follow_changed_tests(replace(suite.before, cases={**suite.before.cases, **flaky}))
        required = _names_in(after.cases.values()).intersection(self._required)
        return self._comparison.objections(before, after, required) + status_objections(before, after)

    def _follow_changed_tests(self, before: Report) -> Report:
        """Give the old results the new ids of their tests. Whether a test may go is for the user to say."""
        gone, new_paths = set(self._patched.changed_tests.gone), dict(self._patched.patch.renames)
        cases = []
        for case in before.cases.values():
            if case.test not in gone:
                node = new_paths.get(case.file, case.file) + case.node.removeprefix(case.file)
                cases.append(replace(case, node=node))
        return before.with_only(cases)

    def _fails_required_test(self, report: Report) -> bool:
        return not _names_in(report.failing).isdisjoint(self._required)

    def _run_apart(self) -> CheckResult | None:
        """Run, by themselves, the tests for which the suites' word is not enough."""
        deciding, unseen = self._deciding, self._cases_outside_suites()
        code, code_it_uses = self._changed_code()
        needs_doctest = self._check.needs_own_doctest and not self._is_check
        has_new_tests = self._generated or self._own
        is_varied = bool(has_new_tests or needs_doctest or may_vary(code) or may_vary(code_it_uses))
        if not (is_varied or unseen or ALL_TESTS in deciding.nodes):
            return None

        def attempt(seed: int, zone: str | None) -> CheckResult | None:
            environment = _variables(seed, zone)
            objection = self._run_named_tests(unseen, environment)
            if objection or not needs_doctest:
                return objection
            required = [own_doctest(self._patched)]
            report, objection = run_doctests(
                self._comparison, self._patched.paths, self._plan, required, environment
            )
            self._reports.append(report)
            return objection

        return try_variations(code, attempt) if is_varied else self._run_named_tests(unseen, {})

    def _is_suites_to_judge(self, node: str) -> bool:
        """Whether a test may need what earlier tests set up. One that the user named must pass alone too."""
        is_in_suite = bool(self._suites) and node in self._suites[0].before.cases
        return is_in_suite and not (self._project.named_tests or self._generated)

    def _vary_suite(self, seed: int, zone: str | None) -> CheckResult | None:
        """Run the whole suite under another hash seed and time zone, and judge the deciding tests alone."""
        suite = self._suites[0]
        after = suite.run(
            self._project.runner, self._files, self._plan, self._required, _variables(seed, zone)
        )
        cases = [case for case in after.cases.values() if not case.names.isdisjoint(self._required)]
        return gravest(self._comparison.objections(Report(), after.with_only(cases), self._required))

    def _cases_outside_suites(self) -> list[Case]:
        """The named tests that the suites don't run, or that fail only without the suite around them."""
        in_suites: dict[str, Case] = {}
        for suite in self._suites:
            in_suites |= {
                node: case for node, case in suite.before.cases.items() if case.outcome != "omitted"
            }
        tests_in_suites = {case.test for case in in_suites.values()}
        unseen = []
        for case in self._deciding.before.cases.values():
            other = in_suites.get(case.node)
            is_seen = (other.is_bad or not case.is_bad) if other else case.test in tests_in_suites
            is_left_hanging = (
                case.has_hung and case.names.isdisjoint(self._required) if case.is_bad else False
            )
            if not (is_seen or is_left_hanging or case.outcome == "skipped"):
                unseen.append(case)
        return unseen

    def _run_named_tests(self, unseen: Sequence[Case], environment: Mapping[str, str]) -> CheckResult | None:
        """Run the examples' file, the deciding tests and the `unseen` cases."""
        project, before = self._project, self._deciding.before
        # A test stands for its cases, whose ids may be new in each run.
        others = [case.node if case.node in project.named_tests else case.test for case in unseen]
        nodes = list(dict.fromkeys([*self._required, *others]))
        if not nodes:
            return None
        plan = replace(self._plan, required=self._generated, test_seconds=limit_after(before))
        if ALL_TESTS in nodes:
            arguments = list(map(as_argument, [*(project.named_tests or []), *self._generated]))
        else:
            arguments, plan = files_of_tests(nodes), replace(plan, only=nodes)
        after = project.runner.run(self._files, plan, arguments, environment)
        self._reports.append(after)

        required, wanted = set(self._required), set(nodes)
        if ALL_TESTS in nodes:
            required |= {case.file for case in after.cases.values() if case.outcome != "skipped"}
        before = before.with_only(case for case in before.cases.values() if not wanted.isdisjoint(case.names))
        return gravest(self._comparison.objections(before, after, required))

    def _changed_code(self) -> tuple[str, str]:
        """The text of the changed definitions, and of the functions and constants that they use."""
        codebase, subject = self._patched.codebase, self._patched.subject
        if subject and self._is_check:
            return shifted_out(subject.target.text, subject.old) if subject.old else "", ""
        members = self._patched.members
        used = dict.fromkeys(other for member in members for other in used_by(codebase, member))
        # A class is too much to go by, and is mostly named for its type.
        helpers = [
            member for member in used if isinstance(member.node, Function) or not hasattr(member.node, "body")
        ]
        texts = [
            [shifted_out(codebase.text(one.path), one.node) for one in group] for group in (members, helpers)
        ]
        return "\n".join(texts[0]), "\n".join(texts[1])

    def _run_doctests(self) -> list[CheckResult]:
        if self._is_check and self._check.needs_own_doctest:
            report, objection = run_own_doctest(self._patched, self._plan)
        else:
            paths = files_with_doctests(self._patched, self._suites)
            # A stub's own doctest has run with the rest of its file's.
            if self._is_check or self._check.needs_own_doctest or not paths:
                return []
            report, objection = run_doctests(self._comparison, paths, self._plan, ())
        self._reports.append(report)
        return [objection] if objection else []

    def _find_unrun_tests(self) -> list[CheckResult]:
        passed = _names_in([case for report in self._reports for case in report.passing])
        if passed:
            passed.add(ALL_TESTS)
        return [unconfirmed(f"pytest didn't run {name}") for name in self._required if name not in passed]

    def _find_unmended_tests(self) -> list[CheckResult]:
        """For `fix`: object to any test that the user asked about and that still fails, for any reason."""
        project, scope = self._project, self._check.scope
        if scope.purpose != "fix" or scope.allow_failing:
            return []
        objections = []
        for case in (case for report in self._reports for case in report.failing):
            if project.named_tests:
                is_asked_about = project.is_named(case)
            else:
                # One that only the sandbox stops may well pass for the user, and a note names it.
                is_own = case.node in self._suites[0].before.cases or case.test in self._deciding.left_out
                is_asked_about = is_own and not known_cause(case, project)
            if is_asked_about:
                cause = self._deciding.left_out.get(case.test) or f"{case.node} still fails: {case.message}"
                remedy = advice(". {allow_failing} leaves that test out")
                objections.append(unconfirmed(cause.rstrip(".") + remedy))
        return objections

    def _find_files_left_behind(self) -> list[CheckResult]:
        """Object to a withheld file in a folder that is renamed, since no change can move it."""
        codebase, snapshot = self._patched.codebase, self._project.snapshot
        folders = {
            str(folder) for old in codebase.moved_from.values() for folder in PurePosixPath(old).parents[:-1]
        }
        renamed = tuple(f"{folder}/" for folder in folders if not codebase.files_at(folder))
        withheld = [snapshot.root / path for path in snapshot.withheld] if renamed else []
        names = [self._project.relative(path) for path in withheld if path.is_file()]
        left = [name for name in names if name.startswith(renamed)]
        return (
            [unconfirmed(f"{listed(left)} would stay behind, as it is withheld. Move it yourself")]
            if left
            else []
        )

    def _summarise(self, suite_reports: Sequence[Report]) -> CheckResult:
        """Count the project's other tests that passed, and note those that checked nothing."""
        ran = {node: case for report in suite_reports for node, case in report.cases.items()}
        cases = dict(self._deciding.before.cases)
        for suite in self._suites:
            cases |= suite.before.cases
        # A file that couldn't be collected before may have been now, and a case may have a new id.
        renewed = {name for case in ran.values() if not case.is_file for name in (case.file, case.test)}
        cases = {
            node: case for node, case in cases.items() if not (case.is_bad and case.test in renewed)
        } | ran
        own = {*self._required, *self._deciding.flaky}
        others = [case for case in cases.values() if own.isdisjoint(case.names)]

        notes = self._comparison.notes(others)
        for report in suite_reports:
            if report.fault:
                notes.append(f"Not checked: the project's tests, since {report.fault}.")
            if report.flaky:
                notes.append(f"Flaky, and passed in another run: {listed(report.flaky)}.")
        count = sum(case.outcome == "passed" and case.node in ran for case in others)
        old_files = [path for path in self._patched.paths if self._patched.old_bytes(path)]
        old_files = [
            path for path in old_files if not self._patched.codebase.is_test(path) or self._patched.subject
        ]
        if old_files and not count:
            notes.append(f"No other test of the project guards {listed(old_files)} against this change.")
        passed = f"{counted(count, 'other test')} of the project" if count else ""
        return CheckResult(Outcome.PASSED, got=passed, output="\n".join(notes))

    def _measure_reach(self) -> Reach | None:
        if self._obligations is None:
            return None

        def names_in_checks() -> set[str]:
            names = set(re.findall(r"\w+", b" ".join(filter(None, self._example_tests.values())).decode()))
            tests = {case.test: case for report in self._reports for case in report.passing}
            return names.union(*(names_used_by(case, self._project) for case in tests.values()))

        reached = {checkpoint for report in self._reports for checkpoint in report.reached}
        return reach_of(self._obligations, reached, cache(names_in_checks))


def _variables(seed: int, zone: str | None) -> dict[str, str]:
    variables = {"PYTHONHASHSEED": str(seed)}
    if zone is not None:
        variables["TZ"] = zone
    return variables


def _names_in(cases: Collection[Case]) -> set[str]:
    return {name for case in cases for name in case.names}


def _with_other_failures(worst: CheckResult, objections: Sequence[CheckResult]) -> CheckResult:
    """Add the names of the other tests that fail, so that a model can mend them together."""
    tests = {objection.test.partition("[")[0] for objection in objections if objection.test}
    others = sorted(tests - {worst.test.partition("[")[0]})
    return replace(worst, got=worst.got + f". So do {listed(others, MOST_NAMED)}") if others else worst
