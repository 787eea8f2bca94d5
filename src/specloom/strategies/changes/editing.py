"""`edit`: the change in one reply or in parts, and then repairs of what fails."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Outcome, Statements
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.task import Task
from specloom.python.members import member_named
from specloom.replies.files.applying import NO_CHANGE
from specloom.replies.segments import without_reasoning
from specloom.runtime.context import Context
from specloom.strategies.changes.attempts import Assignment, Attempts, Candidates, diagnosis_of, failing_tests
from specloom.strategies.changes.briefing import Focus, briefing_for, room_in
from specloom.strategies.changes.locating import focus_of
from specloom.strategies.changes.parts import Part, parts_by_file, parts_by_stub, plans_in
from specloom.strategies.changes.suspects import suspects_of
from specloom.strategies.shared.verify import checked
from specloom.strategies.shared.writing import most_samples

# For a small model, and for a large one.
MOST_FILES_AT_ONCE, MOST_IN_FOCUS, REPAIRS = (1, 4), (2, 16), (1, 4)
TRIES_A_PART, MOST_REPEATS = 3, 3
CONTRADICTION = " If that test contradicts the request, say so and give no code."
PLAN = "Write no code yet. List each file to change on a line: its path, a colon, and what changes there."


@dataclass(frozen=True)
class Edit:
    assignment: Assignment
    skip: Collection[str] = ()
    # As a baseline: the same prompt alone, `most_tries` times or as often as the budget allows.
    is_plain: bool = False
    most_tries: int | None = None

    def __call__(self, draft: Draft, context: Context) -> Draft:
        work = _Work(self.assignment, draft.task, context)
        if self.is_plain:
            return work.until_passing(draft, "samples", work.samples(self.most_tries, greedy_first=True))
        parts = [] if "decompose" in self.skip else work.parts()
        if not parts:
            draft = work.until_passing(draft, "write", work.samples(1, greedy_first=True))
        if "decompose" not in self.skip and (parts or _was_cut_off(draft)):
            draft = work.until_passing(draft, "decompose", work.in_parts(parts))
        with context.within_allowance():
            if draft.best and "repair" not in self.skip:
                draft = work.until_passing(draft, "repair", work.repairs(draft.best))
            if "samples" not in self.skip and not _meets_old_tests(draft):
                draft = work.until_passing(draft, "samples", work.samples(None, greedy_first=False))
        return draft


@dataclass(frozen=True)
class _Work:
    assignment: Assignment
    task: Task
    context: Context

    @cached_property
    def start(self) -> Candidate:
        return Candidate(self.assignment.start, "")

    @property
    def is_large(self) -> bool:
        return self.context.policy.model_class == "large"

    def until_passing(self, draft: Draft, name: str, candidates: Candidates) -> Draft:
        repeats = 0
        with self.context.while_affordable(name), closing(candidates):
            for candidate in () if draft.passing else candidates:
                is_seen = any(
                    (each.patch, each.flaw) == (candidate.patch, candidate.flaw) for each in draft.candidates
                )
                draft = draft.with_candidate(replace(candidate, rung=name))
                if candidate.is_passing or (repeats := repeats + 1 if is_seen else 0) >= MOST_REPEATS:
                    break
        return draft

    def parts(self) -> list[Part]:
        """None where one reply can hold the change."""
        codebase, named = self.assignment.codebase.with_patch(self.start.patch), self.assignment.named
        if len(named) > MOST_FILES_AT_ONCE[self.is_large]:
            return parts_by_file(codebase, dict.fromkeys(named, ""))
        stubs = parts_by_stub(codebase, named[0]) if len(named) == 1 and not self.is_large else []
        return stubs if stubs[1:] and self.assignment.fills_stubs else []

    def samples(self, count: int | None, greedy_first: bool) -> Candidates:
        attempts = self._attempts(self.start)
        only, path = self._one_file(attempts)
        requests = [
            attempts.request(only, fresh=bool(number) or not greedy_first)
            for number in range(count or most_samples(self.context))
        ]
        yield from attempts.sample(requests, "write", path)

    def repairs(self, latest: Candidate) -> Candidates:
        """Each on top of the last that applied. One that can't be applied costs no round."""
        base, rounds = self.start if latest.flaw else latest, REPAIRS[self.is_large]
        for _ in range(2 * rounds):
            attempts = self._attempts(base)
            only, path = self._one_file(attempts)
            is_old_test = base.against(Source.FINAL_RUN) and not only
            setbacks = [
                attempts.setback(each, is_undone=False)
                for each in dict.fromkeys([base, latest])
                if each is not self.start
            ]
            request = attempts.request(only, " ".join(setbacks) + CONTRADICTION * bool(is_old_test))
            yield (latest := attempts.ask(request, "repair", path))
            if (is_old_test and latest.flaw and latest.flaw.got == NO_CHANGE) or not (
                rounds := rounds - (not latest.flaw)
            ):
                return
            base = base if latest.flaw or latest.rank < base.rank else latest

    def in_parts(self, parts: Sequence[Part]) -> Candidates:
        """With none, the model is asked for them. Only the whole is a candidate."""
        if not parts:
            attempts = self._attempts(self.start)
            request = attempts.request(instruction=PLAN)
            plans = plans_in(
                without_reasoning(self.context.ask(request, "decompose").text), self.assignment.codebase
            )
            parts = parts_by_file(self.assignment.codebase, plans)
        built = self.start
        for number, part in enumerate(parts):
            self.context.note(
                "step", "decompose", f"part {number + 1} of {len(parts)}: {part.name or part.path}"
            )
            if (built := self._part(built, part, parts[number + 1 :])).flaw:
                break
        if built is not self.start:
            yield built if built.flaw else self._attempts(built, diagnoses=False).checked(built)

    def _part(self, built: Candidate, part: Part, later: Sequence[Part]) -> Candidate:
        member = member_named(self.assignment.codebase.with_patch(built.patch), part.path, part.name)
        attempts = self._attempts(built, Focus(part.path, member if part.name else None), diagnoses=False)
        task = f"Now write only `{part.name}`." if part.name else f"Now make only the changes to {part.path}."
        task = " ".join(
            filter(
                None,
                [
                    task,
                    part.plan,
                    f"{', '.join(each.name or each.path for each in later)} will follow." * bool(later),
                ],
            )
        )
        is_narrow = not self.is_large and part.path.endswith(".py")
        setback, best = "", None
        for number in range(TRIES_A_PART):
            request = attempts.request(
                task * is_narrow,
                " ".join(filter(None, [setback, task * (not is_narrow)])),
                fresh=bool(number) and is_narrow,
            )
            candidate = attempts.unchecked(request, self.context.ask(request, "write"), part.path)
            if candidate.flaw and candidate.flaw.got == NO_CHANGE and not part.name:
                return built
            if not (fault := candidate.flaw or self._fault_of(candidate, part, later)):
                return candidate
            best = best if candidate.flaw else best or candidate
            setback = f"Your last try at this part was undone: {fault.detail}"
        return best or candidate

    def _fault_of(self, candidate: Candidate, part: Part, later: Sequence[Part]) -> Finding | None:
        """A file must load. A definition must also pass the tests that need none of the later ones."""
        codebase = self.assignment.codebase.with_patch(candidate.patch)
        if module := codebase.module_name(part.path):
            (loaded,) = self.context.run(
                Job(candidate.code, (Statements(f"import {module}"),)), "load", candidate
            )
            # Importing a package may import a file that is still to be changed.
            if not loaded.passed and not (
                later and loaded.raised and loaded.raised.is_a(ImportError) and loaded.raised.name
            ):
                return Finding.of(Source.REPLY, loaded)
        if not part.name:
            return None
        results = checked(candidate, replace(self.task, has_final_run=False), self.context).found(
            Source.EXAMPLE
        )
        for example, result in zip(self.task.examples, results, strict=True):
            names = self._attempts(candidate, diagnoses=False).names_used_by(example)
            if not result.passed and part.name in names and names.isdisjoint(each.name for each in later):
                return result
        return None

    def _attempts(self, base: Candidate, first: Focus | None = None, diagnoses: bool = True) -> Attempts:
        assignment, task = self.assignment, self.task
        codebase, tests = assignment.codebase.with_patch(base.patch), failing_tests(base, task)
        diagnosis = (
            diagnosis_of(base, tests, self.context)
            if tests and diagnoses and base is not self.start
            else None
        )
        focus = [
            *filter(None, [first]),
            *(suspects_of(codebase, diagnosis)[:2] if diagnosis else ()),
            *focus_of(codebase, task.in_words, assignment.named, tests),
        ]
        members = [each for each in dict.fromkeys(focus) if each.member][: MOST_IN_FOCUS[self.is_large]]
        files = [
            *filter(None, [first]),
            *(each for each in focus if not each.member),
            *map(Focus, codebase.changed),
        ]
        room = room_in(self.context) - len(assignment.attachments)
        briefing = briefing_for(
            codebase,
            [*dict.fromkeys([*members, *files])],
            tests,
            diagnosis,
            task.requirement,
            room,
            self.is_large,
        )
        return Attempts(assignment, task, self.context, base, briefing)

    def _one_file(self, attempts: Attempts) -> tuple[str, str]:
        """A small model is held to one block, for the likeliest file."""
        files = [path for path in attempts.briefing.asked.files if not attempts.codebase.refusal(path)]
        if self.is_large or not files or not files[0].endswith(".py"):
            return "", ""
        return f"Write the definitions of {files[0]} that are new or must change.", files[0]


def _was_cut_off(draft: Draft) -> bool:
    return any(each.flaw and each.flaw.outcome is Outcome.TRUNCATED for each in draft.candidates)


def _meets_old_tests(draft: Draft) -> bool:
    """The model has seen the test that its change breaks, and has nothing to add."""
    last = draft.candidates[-1] if draft.candidates else None
    return bool(
        last
        and last.flaw
        and last.flaw.got == NO_CHANGE
        and draft.best
        and draft.best.against(Source.FINAL_RUN)
    )
