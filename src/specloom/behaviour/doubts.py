"""Why an edit with no difference isn't known to be the same. Each reason is empty where it is."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from specloom.behaviour.attribution import Attribution
from specloom.behaviour.edits import Edit
from specloom.behaviour.ledger import Ledger
from specloom.behaviour.statements import NEW, OLD
from specloom.behaviour.subjects import CallSubject, Subjects
from specloom.behaviour.surfaces import Surfaces, describe_value_mismatch, is_other_container
from specloom.core.wording import counted, listed

# Where a search has run out of time, fewer calls than this are too few for `same`.
FEWEST_AGREEING = 8
MOST_LINES_NAMED = 6
ON_IMPORT = "it runs as the module is imported, where no call can compare it"
OTHER_QUERY = "it runs other SQL, which gives the same on the tests' rows and may not on others"
UNCONFIRMED = "a call differed, and that could not be confirmed"
NO_USER = "nothing that uses it could be called"


@dataclass(frozen=True)
class Doubts:
    subjects: Subjects
    trials: Ledger
    surfaces: Surfaces
    attribution: Attribution
    # The reason for what wasn't reached, if the time ran out.
    lack_of_time: str
    # Tells whether another edit has been found to be the same.
    is_same: Callable[[Edit], bool]

    def about_edit(self, edit: Edit) -> str:
        """Give the doubt about an edit whose name means something on both sides."""
        if edit.doubt:
            return edit.doubt
        for side, own in ((OLD, edit.old), (NEW, edit.new)):
            error = self.surfaces.import_error(side, own.path) if own else ""
            if own and error and not self.attribution.has_evidence(edit):
                return f"{own.path} can't be imported in the sandbox: {error}"
        if edit.latest.kind == "statements":
            return ON_IMPORT
        if edit.latest.functions or self.subjects.statements_of(edit):
            return self._about_function(edit)
        if not self.surfaces.pair_for(edit):
            return self.lack_of_time or "its value could not be looked at on both sides"
        return self._about_class(edit) if edit.latest.kind == "class" else self._about_value(edit)

    def about_calls(self, edit: Edit) -> str:
        """Give the doubt that an edit's calls leave: an unsettled one, too few, or lines that none ran."""
        trials = self.attribution.calls_about(edit)
        for trial in trials:
            if not trial.is_plain:
                continue
            if trial.state == "unsteady":
                return "a call that always gave the same now gives another result each time"
            if trial.state == "unconfirmed" and not self.trials.is_noise_alone(trial.start.subject):
                return self.lack_of_time or UNCONFIRMED
            if trial.state == "other query":
                return OTHER_QUERY
        count = sum(trial.is_evidence for trial in trials)
        was_cut_short = any(trial.number in self.trials.cut_short for trial in trials)
        if was_cut_short and (self.lack_of_time or 0 < count < FEWEST_AGREEING):
            return self.lack_of_time or f"there was time to compare only {counted(count, 'call')}"

        unrun = self.attribution.unrun_statements(edit)
        if not unrun:
            return ""
        side = NEW if any(statement.side == NEW for statement in unrun) else OLD
        lines = sorted({statement.node.lineno for statement in unrun if statement.side == side})
        place = f"{'line' if len(lines) == 1 else 'lines'} {listed(list(map(str, lines)), MOST_LINES_NAMED)}"
        if not any(statement.is_whole for statement in unrun if statement.side == side):
            place = f"all of {place}"
        if side == OLD:
            place += " of the old code"
        return self.lack_of_time or f"no call that could be compared ran {place}"

    def _about_function(self, edit: Edit) -> str:
        own = [subject for subject in self.subjects.subjects_of(edit) if not subject.new.is_closure]
        evidence = [trial for trial in self.attribution.calls_about(edit) if trial.is_evidence]
        if not evidence:
            called = [*own, *self.subjects.subjects_using(edit)]
            return self._why_no_call(called[0]) if called else NO_USER
        has_other_decorators = edit.old and edit.old.decorators.keys() != edit.latest.decorators.keys()
        if has_other_decorators and all(trial.is_bare for trial in evidence):
            return "its decorators changed, and it could be called only without them"
        if not own and self.subjects.edits.new.is_public(edit.latest):
            return "only one of its versions is a function of the project"
        return self.about_calls(edit)

    def _about_class(self, edit: Edit) -> str:
        if self.subjects.subjects_using(edit):
            return self._about_users(edit)
        pair = self.surfaces.pair_for(edit)
        names_bases_only = all(isinstance(part, ast.Name | ast.Attribute) for part in edit.latest.parts)
        if pair and pair[OLD].bases == pair[NEW].bases and names_bases_only:
            return ""
        return "no call of the class could be compared"

    def _about_value(self, edit: Edit) -> str:
        pair = self.surfaces.pair_for(edit)
        has_other_annotation = edit.old and edit.old.annotations() != edit.latest.annotations()
        if pair and pair[NEW].reads_annotations and has_other_annotation:
            return "its annotation changed, which its class may act on"
        if self.surfaces.has_same_value(edit):
            return ""
        # Its users' lines may all run without meeting the entry that changed.
        mismatches = [found for found in self.surfaces.value_mismatches(edit) if not found.is_private]
        refilled = [found for found in mismatches if not is_other_container(found)]
        if refilled and not self._has_changed_with_users(edit):
            shown = describe_value_mismatch(refilled[0])
            return f"{shown.call} was {shown.old} and is {shown.new}, though no call was found that shows it"
        return self._about_users(edit)

    def _has_changed_with_users(self, edit: Edit) -> bool:
        user_edits = [self.subjects.edit_of(user) for user in self.subjects.users_of(edit)]
        return bool(user_edits) and all(user and self.is_same(user) for user in user_edits)

    def _about_users(self, edit: Edit) -> str:
        users = self.subjects.subjects_using(edit)
        for subject in users:
            if not any(trial.is_evidence for trial in self.trials.by_subject[subject]):
                return f"{subject.new.declaration.name} uses it, and {self._why_no_call(subject)}"
        return self.about_calls(edit) if users else NO_USER

    def _why_no_call(self, subject: CallSubject) -> str:
        trials = self.trials.by_subject[subject]
        states = {trial.state for trial in trials}
        if not trials and self.lack_of_time:
            return self.lack_of_time
        if not trials and subject in self.trials.given_otherwise:
            return "the tests call it with other arguments than before"
        if "other query" in states:
            return OTHER_QUERY
        if states & {"noisy", "unsteady"}:
            return "its result is another in each run"
        if trials and all(trial.first.ended == "hung" for trial in trials):
            return "the old code takes too long on each call that there is to start from"
        if any(trial.first.ended == "died" for trial in trials):
            return "it talks to a server, where no call is made up, or it ends its process"
        if "unconfirmed" in states:
            return self.lack_of_time or UNCONFIRMED
        if "private" in states or any(trial.first.later for trial in trials):
            return "it leaves private state otherwise, and no later call shows whether that matters"
        return "no test calls it, and no input could be made that it takes"
