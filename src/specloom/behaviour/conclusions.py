"""Saying of each definition whether it differs, is the same, or is unknown, from what the calls showed."""

from collections.abc import Sequence
from dataclasses import replace

from specloom.behaviour.attribution import Attribution
from specloom.behaviour.declarations import STATEMENTS, is_special
from specloom.behaviour.doubts import ON_IMPORT, Doubts
from specloom.behaviour.edits import Edit
from specloom.behaviour.ledger import CallTrial, Ledger
from specloom.behaviour.names import NameChanges
from specloom.behaviour.statements import NEW, OLD
from specloom.behaviour.subjects import Subjects
from specloom.behaviour.surfaces import Surfaces, describe_value_mismatch, is_other_container, is_pattern
from specloom.behaviour.wording import describe_difference
from specloom.core.behaviour import UNUSED, Behaviour, Change, Difference
from specloom.python.syntax import first_line

MOST_SHOWN = 3
# Special names that are mere lists. Python calls the others unasked.
SPECIAL_LISTS = ("__slots__", "__all__")


class Conclusions:
    def __init__(self, subjects: Subjects, trials: Ledger, surfaces: Surfaces, lack_of_time: str) -> None:
        """`lack_of_time` is the reason for what wasn't reached, if the time ran out."""
        self._subjects, self._trials, self._surfaces = subjects, trials, surfaces
        self._edits = subjects.edits
        self._attribution = Attribution(subjects, trials)
        self._names = NameChanges(self._edits, surfaces)
        self._doubts = Doubts(subjects, trials, surfaces, self._attribution, lack_of_time, self._is_same)
        self._found: dict[Edit, Change] = {}

    def list_changes(self) -> list[tuple[Edit | None, Change]]:
        """Give each edit's change, and then those of unedited functions and of whole files."""
        of_users = self._changes_of_users()
        changes: list[tuple[Edit | None, Change]] = []
        for edit in self._edits.all:
            change = self._conclude(edit)
            if change.behaviour != "same":
                of_users.pop(change.target, None)
            # A function that has only followed a rename may still differ through what it uses.
            if change.target not in of_users:
                changes.append((edit, change))
        return changes + [(None, change) for change in (*of_users.values(), *self._changes_of_files())]

    def _changes_of_users(self) -> dict[str, Change]:
        changes = {}
        for subject in self._subjects.all:
            differing = [] if subject.edit else self._attribution.differing_calls_of(subject)
            if differing:
                change = Change(subject.target, "differs", _describe(differing), is_edited=False)
                calls = _count_compared(self._trials.by_subject[subject])
                changes[subject.target] = replace(change, calls=calls, line=first_line(subject.new.node))
        return changes

    def _changes_of_files(self) -> list[Change]:
        changes = []
        for path in self._edits.sources:
            target, error = f"{path}::{STATEMENTS}", self._surfaces.import_error(NEW, path)
            was_importable = path in self._edits.old.codebase.paths and not self._surfaces.import_error(
                OLD, path
            )
            if path in self._edits.unparsed:
                changes.append(Change(target, "unknown", reason=f"a version of {path} doesn't parse", line=1))
            elif error and was_importable:
                difference = Difference(f"importing {path}", "works", f"raises {error}")
                changes.append(Change(target, "differs", (difference,), line=1))
        return changes

    def _is_same(self, edit: Edit) -> bool:
        return self._conclude(edit).behaviour == "same"

    def _conclude(self, edit: Edit) -> Change:
        if edit not in self._found:
            # Two new helpers may use each other, and then neither holds the other back.
            self._found[edit] = Change(edit.target, "same")
            calls = _count_compared(self._attribution.calls_about(edit))
            self._found[edit] = replace(self._judge(edit), calls=calls, line=self._first_changed_line(edit))
        return self._found[edit]

    def _first_changed_line(self, edit: Edit) -> int:
        lines = [one.node.lineno for one in self._subjects.statements_of(edit) if one.side == NEW]
        return min(lines, default=first_line(edit.new.nodes[0])) if edit.new else 0

    def _judge(self, edit: Edit) -> Change:
        loss = self._names.find_loss(edit)
        if loss:
            differences = (loss, *self._find_differences(edit))[:MOST_SHOWN]
            return Change(edit.target, "differs" if edit.new else "removed", differences)
        if edit.proof:
            return Change(edit.target, "same", reason=edit.proof)
        differences = self._find_differences(edit)
        if not self._surfaces.is_on_both_sides(edit):
            behaviour, reason = self._judge_one_sided(edit, bool(differences))
            return Change(edit.target, behaviour, differences, reason=reason)
        if differences:
            return Change(edit.target, "differs", differences)
        doubt = self._doubts.about_edit(edit)
        return Change(edit.target, "unknown" if doubt else "same", reason=doubt)

    def _judge_one_sided(self, edit: Edit, differs: bool) -> tuple[Behaviour, str]:
        """What was added or removed is `same` if it only serves code that is."""
        declaration = edit.latest
        word: Behaviour = "added" if edit.new else "removed"
        if differs or (edit.new and self._names.is_newly_offered(edit.new)):
            return word, ""
        if edit.doubt or declaration.kind == "statements":
            return "unknown", edit.doubt or ON_IMPORT

        user_edits = [self._subjects.edit_of(user) for user in self._subjects.users_of(edit)]
        class_edit = self._subjects.edit_of(declaration.owner) if declaration.owner else None
        is_added_method = edit.new and declaration.functions and not is_special(declaration.own_name)
        if class_edit and class_edit.is_one_sided and not is_added_method:
            # It comes or goes with its class.
            user_edits = [class_edit]
        elif is_special(declaration.own_name) and declaration.own_name not in SPECIAL_LISTS:
            return word, ""
        # What no edit has begun to use is there for others, or takes a name that other objects have too.
        if not user_edits or (edit.new and not any(user_edits) and not declaration.has_private_name):
            return self._judge_unused(edit)

        behaviours = {self._conclude(user).behaviour for user in user_edits if user}
        if not behaviours <= {"same", "unknown"}:
            return word, ""
        if not edit.new and all(user and not user.new for user in user_edits):
            return ("unknown", "what used it is unknown") if "unknown" in behaviours else ("same", UNUSED)
        doubt = self._doubts.about_calls(edit)
        has_unproved_user = "unknown" in behaviours or (
            None in user_edits and not self._attribution.has_evidence(edit)
        )
        if not doubt and has_unproved_user and not self._subjects.statements_of(edit):
            doubt = "the code that uses it could not be compared"
        return ("unknown", doubt) if doubt else ("same", "the code that uses it behaves as before")

    def _judge_unused(self, edit: Edit) -> tuple[Behaviour, str]:
        declaration = edit.latest
        if edit.new and declaration.is_for_annotations:
            return "same", "only annotations use it"
        # Code may be reached without its name: by a decorator, or as a hook such as an enum's `_missing_`.
        is_hook = declaration.decorators or declaration.own_name.endswith("_")
        if edit.new:
            return ("added", "") if is_hook or not declaration.has_private_name else ("same", UNUSED)
        if is_hook or self._edits.new.is_quoted(declaration):
            return "unknown", "nothing names it, but it may be found in another way"
        return "same", UNUSED

    def _find_differences(self, edit: Edit) -> tuple[Difference, ...]:
        """List the differing calls, and for a public name what differs in its value and its signature."""
        if self._surfaces.has_same_value(edit):
            found: list[Difference] = []
        else:
            found = list(_describe(self._attribution.blamed_on(edit)))
        declaration = edit.latest
        if not (self._edits.new.is_public(declaration) or self._edits.old.is_public(edit.old or declaration)):
            return tuple(found)
        # Where only the project reads a value, it may hold the same in another form.
        is_internal = self._subjects.subjects_using(edit) and not self._edits.new.is_exported(declaration)
        for mismatch in self._surfaces.value_mismatches(edit):
            is_other_form = is_other_container(mismatch) or is_pattern(mismatch)
            if not (mismatch.is_private or (is_internal and is_other_form)):
                found.append(describe_value_mismatch(mismatch))
        found[MOST_SHOWN - 1 : MOST_SHOWN - 1] = self._surfaces.header_differences(edit)
        return tuple(found[:MOST_SHOWN])


def _count_compared(trials: Sequence[CallTrial]) -> int:
    return sum(trial.state in ("agrees", "differs", "unconfirmed") for trial in trials)


def _describe(trials: Sequence[CallTrial]) -> tuple[Difference, ...]:
    """Describe the plainest call for each of the first few ways of differing, a public function's first."""

    def rank(trial: CallTrial) -> tuple[object, ...]:
        return trial.start.subject.new.declaration.has_private_name, trial.obscurity

    plainest: dict[object, CallTrial] = {}
    for trial in sorted(trials, key=rank):
        way = (trial.mismatches[0].aspect, trial.rows[OLD][-1].ended, trial.rows[NEW][-1].ended)
        plainest.setdefault(way, trial)
    return tuple(map(describe_difference, list(plainest.values())[:MOST_SHOWN]))
