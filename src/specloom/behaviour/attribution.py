"""Which calls bear on which edit, and which edit a differing call is the doing of."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from specloom.behaviour.edits import Edit
from specloom.behaviour.ledger import CallTrial, Ledger
from specloom.behaviour.statements import ChangedStatement
from specloom.behaviour.subjects import CallSubject, Subjects


class Attribution:
    def __init__(self, subjects: Subjects, trials: Ledger) -> None:
        self._subjects, self._trials = subjects, trials
        # The calls of each edit's own function, and those of any function that ran its changed statements.
        self._own: dict[Edit | None, list[CallTrial]] = defaultdict(list)
        self._running: dict[Edit, list[CallTrial]] = defaultdict(list)
        # The numbers of the statements that ran in agreeing calls, and in those with proper inputs.
        covered: set[int] = set()
        self._covered_properly: set[int] = set()
        for subject in subjects.all:
            for trial in trials.by_subject[subject]:
                self._own[subject.edit].append(trial)
                # A special method is reached by the later calls on its object.
                ran = trial.ran | trial.ran_around if subject.shows_class else trial.ran
                for edit in self._edits_among(ran):
                    self._running[edit].append(trial)
                if trial.is_evidence:
                    # What an earlier call gives is never looked at.
                    covered |= trial.ran if trial.has_earlier_call else trial.ran | trial.ran_around
                if trial.is_evidence and not trial.is_doubtful:
                    self._covered_properly |= trial.ran
        self._covered = {
            statement for number, statement in enumerate(subjects.statements) if number in covered
        }

        # The edits that differ with no other changed code around them.
        self._differing_alone: set[Edit] = set()
        for own in self._own.values():
            for trial in own:
                if self._counts_as_different(trial) and not trial.is_mixed:
                    self._differing_alone |= self._edits_among(trial.ran)
        self._own_differing = {edit: self._differing(own) for edit, own in self._own.items()}

    def calls_about(self, edit: Edit) -> list[CallTrial]:
        """List an edit's own calls and those that ran it. For a value, list all those of its users."""
        trials = [*self._own[edit], *self._running[edit]]
        if not self._subjects.statements_of(edit):
            for subject in self._subjects.subjects_using(edit):
                trials += self._trials.by_subject[subject]
        return list(dict.fromkeys(trials))

    def has_evidence(self, edit: Edit) -> bool:
        return any(trial.is_evidence for trial in self.calls_about(edit))

    def unrun_statements(self, edit: Edit) -> list[ChangedStatement]:
        """List an edit's changed statements that no agreeing call has run."""
        return [
            statement for statement in self._subjects.statements_of(edit) if statement not in self._covered
        ]

    def blamed_on(self, edit: Edit) -> list[CallTrial]:
        """Find the differing calls of an edit's own function, or else its users' that may be its doing.

        A function whose own calls agree, and a value that only one side has, take no blame that another edit
        can take.
        """
        if self._own_differing.get(edit):
            return self._own_differing[edit]
        differing = self._differing(self.calls_about(edit))
        if edit.latest.functions:
            has_defence = any(trial.is_evidence for trial in self._own[edit])
        else:
            has_defence = edit.is_one_sided
        if not has_defence:
            return differing
        return [trial for trial in differing if not self._is_explained_without(edit, trial)]

    def differing_calls_of(self, subject: CallSubject) -> list[CallTrial]:
        """Find the calls on which a function that wasn't edited now differs."""
        differing = self._differing(self._trials.by_subject[subject])
        # What later calls show of a changed class is that class's doing.
        return [trial for trial in differing if not (subject.shows_class and trial.mismatches[0].later)]

    def _is_explained_without(self, edit: Edit, trial: CallTrial) -> bool:
        others = self._edits_among(trial.ran | trial.ran_around) - {edit}
        return any(self._own_differing.get(other) for other in others)

    def _differing(self, trials: Sequence[CallTrial]) -> list[CallTrial]:
        """Pick the calls whose difference counts, and isn't the doing of a call before or after them."""
        differing = []
        for trial in filter(self._counts_as_different, trials):
            around = self._edits_among(trial.ran_around - trial.ran) - {trial.start.subject.edit}
            if around.isdisjoint(self._differing_alone):
                differing.append(trial)
        return differing

    def _counts_as_different(self, trial: CallTrial) -> bool:
        """A doubtful input counts only if it leads to changed code that no proper one does."""
        if trial.state != "differs":
            return False
        return not trial.is_doubtful or bool(trial.ran - self._covered_properly)

    def _edits_among(self, numbers: Iterable[int]) -> set[Edit]:
        statements = self._subjects.statements
        return {statements[number].edit for number in numbers if 0 <= number < len(statements)}
