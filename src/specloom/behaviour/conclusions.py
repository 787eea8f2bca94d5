"""Saying of each definition whether it differs, is the same, or is unknown, from what the calls showed."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from specloom.behaviour.declarations import Declaration, declarations_of, is_special
from specloom.behaviour.edits import Edit
from specloom.behaviour.mismatches import is_compound
from specloom.behaviour.observations import Tree
from specloom.behaviour.subjects import NEW, OLD, Subject, Subjects
from specloom.behaviour.surfaces import Surfaces, describe_value_mismatch
from specloom.behaviour.trials import Trial, Trials
from specloom.behaviour.wording import describe_difference
from specloom.core.behaviour import Behaviour, Change, Difference
from specloom.core.wording import counted, listed
from specloom.python.syntax import first_line

MOST_SHOWN = 3
# Where a search has run out of time, fewer calls than this are too few for `same`.
FEWEST_AGREEING = 8
OTHER_QUERY = "it runs other SQL, which gives the same on the tests' rows and may not on others"


class Conclusions:
    def __init__(self, subjects: Subjects, trials: Trials, surfaces: Surfaces, lack_of_time: str) -> None:
        """`lack_of_time` is the reason for what wasn't reached, if the time ran out."""
        self._subjects, self._trials, self._surfaces = subjects, trials, surfaces
        self._edits, self._lack_of_time = subjects.edits, lack_of_time
        self._statements: dict[Edit, set[int]] = defaultdict(set)
        for number, statement in enumerate(subjects.statements):
            self._statements[statement.edit].add(number)
        self._own_subjects: dict[Edit | None, list[Subject]] = defaultdict(list)
        self._users: dict[Edit, list[Subject]] = defaultdict(list)
        # For each edit, the calls of any subject that ran its changed statements.
        self._running: dict[Edit, list[Trial]] = defaultdict(list)
        for subject in subjects.all:
            self._own_subjects[subject.edit].append(subject)
            for edit in subject.uses:
                self._users[edit].append(subject)
            for trial in trials.by_subject[subject]:
                for edit in self._edits_run_by(
                    trial.ran | trial.ran_before if subject.shows_class else trial.ran
                ):
                    self._running[edit].append(trial)
        agreeing = [trial for own in trials.by_subject.values() for trial in own if _is_evidence(trial)]
        self._covered = set().union(*(trial.ran | trial.ran_before for trial in agreeing))
        self._covered_surely = set().union(*(trial.ran for trial in agreeing if not trial.is_doubtful))
        differing = [
            trial for own in trials.by_subject.values() for trial in own if self._counts_as_different(trial)
        ]
        self._differing_alone = {
            edit for trial in differing if not trial.is_mixed for edit in self._edits_run_by(trial.ran)
        }
        self._found: dict[Edit, Change] = {}

    def list_changes(self) -> list[tuple[Edit | None, Change]]:
        """Give each edit's change, and then one for each unchanged function that now behaves otherwise."""
        changes: list[tuple[Edit | None, Change]] = [(edit, self.conclude(edit)) for edit in self._edits.all]
        targets = {change.target for _, change in changes if change.behaviour != "same"}
        for subject in self._own_subjects[None]:
            differing = self._differing(self._trials.by_subject[subject])
            if subject.shows_class:
                # What later calls show there is the class's doing.
                differing = [trial for trial in differing if not trial.mismatches[0].later]
            if differing and subject.target not in targets:
                targets.add(subject.target)
                calls = _count_compared(self._trials.by_subject[subject])
                change = Change(
                    subject.target, "differs", _describe(differing), calls, line=first_line(subject.new.node)
                )
                changes = [pair for pair in changes if pair[1].target != subject.target]
                changes.append((None, replace(change, is_edited=False)))
        for path in self._edits.unparsed:
            changes.append(
                (
                    None,
                    Change(
                        f"{path}::<module>", "unknown", reason=f"a version of {path} doesn't parse", line=1
                    ),
                )
            )
        for path in self._edits.sources:
            error = self._surfaces.import_error(NEW, path)
            if (
                error
                and path in self._edits.old.codebase.paths
                and not self._surfaces.import_error(OLD, path)
            ):
                difference = Difference(f"importing {path}", "works", f"raises {error}")
                changes.append((None, Change(f"{path}::<module>", "differs", (difference,), line=1)))
        return changes

    def conclude(self, edit: Edit) -> Change:
        if edit not in self._found:
            # Two new helpers may use each other.
            self._found[edit] = Change(edit.target, "same")
            behaviour, differences, reason = self._judge(edit)
            statements = [self._subjects.statements[number] for number in self._statements[edit]]
            lines = [statement.node.lineno for statement in statements if statement.side == NEW]
            line = min(lines, default=first_line(edit.new.nodes[0])) if edit.new else 0
            calls = _count_compared(self._trials_of(edit))
            self._found[edit] = Change(
                edit.target, behaviour, tuple(differences), calls, reason=reason, line=line
            )
        return self._found[edit]

    def _judge(self, edit: Edit) -> tuple[Behaviour, Sequence[Difference], str]:
        lost_name = self._find_lost_name(edit)
        if lost_name:
            return (
                "differs" if edit.new else "removed",
                [*lost_name, *self._find_differences(edit)][:MOST_SHOWN],
                "",
            )
        if edit.proof:
            return "same", [], edit.proof
        differences = self._find_differences(edit)
        is_replaced = edit.old and (edit.new or self._surfaces.is_still_offered(edit.old))
        if not (is_replaced or (edit.new and self._surfaces.was_offered(edit.new))):
            return self._judge_one_sided(edit, differences)
        if differences:
            return "differs", differences, ""
        reason = edit.doubt or self._why_unknown(edit)
        return ("unknown", [], reason) if reason else ("same", [], "")

    def _judge_one_sided(
        self, edit: Edit, differences: Sequence[Difference]
    ) -> tuple[Behaviour, Sequence[Difference], str]:
        """What was added or removed is `same` if it only serves code that is."""
        declaration = edit.latest
        word: Behaviour = "added" if edit.new else "removed"
        if differences:
            return word, differences, ""
        if edit.doubt or declaration.kind == "statements":
            return (
                "unknown",
                [],
                edit.doubt or "it runs as the module is imported, where no call can compare it",
            )
        users = [self._subjects.edit_of(user) for user in self._subjects.users_of(edit)]
        owner = declaration.neighbours.get(declaration.name.rpartition(".")[0])
        owner_edit = self._subjects.edit_of(owner) if owner else None
        is_of_new_class = bool(owner_edit and not (owner_edit.old and owner_edit.new))
        if (
            is_of_new_class
            and owner_edit
            and (not edit.new or is_special(declaration.own_name) or not declaration.functions)
        ):
            users = [owner_edit]
        elif is_special(declaration.own_name) and declaration.own_name not in ("__slots__", "__all__"):
            return word, [], ""
        if edit.new and (
            self._edits.new.is_exported(declaration) and not declaration.owners and self._is_offered(edit)
        ):
            return word, [], ""
        if not users and edit.new and declaration.is_for_annotations:
            return "same", [], "only annotations use it"
        if not users:
            return (
                (word, [], "")
                if edit.new and not declaration.has_private_name
                else ("same", [], "nothing uses it")
            )
        behaviours = {self.conclude(user).behaviour if user else "same" for user in users}
        if not behaviours <= {"same", "unknown"}:
            return word, [], ""
        is_dead = all(user and not user.new for user in users) and not edit.new
        reason = "" if is_dead else self._why_statements_are_unknown(edit)
        if not (reason or self._statements[edit]) and (
            "unknown" in behaviours or (None in users and not self._has_evidence(edit))
        ):
            reason = "the code that uses it could not be compared"
        return ("unknown", [], reason) if reason else ("same", [], "the code that uses it behaves as before")

    def _is_offered(self, edit: Edit) -> bool:
        declaration = edit.latest
        listed_names = declaration.neighbours.get("__all__")
        if listed_names:
            return declaration.own_name in "".join(listed_names.text)
        return any(
            user.path.endswith("__init__.py") and user.kind == "import"
            for user in self._subjects.users_of(edit)
        ) or (declaration.kind == "import")

    def _find_lost_name(self, edit: Edit) -> list[Difference]:
        """Tell of a name that is gone, unless only the project used it and all its users have followed."""
        old = edit.old
        if (
            not old
            or old.kind == "statements"
            or is_special(old.own_name)
            or (edit.new and not edit.has_moved)
        ):
            return []
        if self._surfaces.is_still_offered(old) or self._surfaces.import_error(NEW, old.path):
            return []
        has_same_name = bool(edit.new and edit.new.own_name == old.own_name)
        if old.owners and not self._is_class_kept(old) and (has_same_name or not edit.new):
            # It went with its class, which answers for it.
            return []
        if self._is_left_behind(old) or self._was_promised(edit, old):
            return [Difference(old.target, "exists", f"is now {edit.target}" if edit.new else "is gone")]
        return []

    def _is_class_kept(self, member: Declaration) -> bool:
        owner = declarations_of(self._edits.new.codebase, member.path).get(member.name.rpartition(".")[0])
        return bool(owner and owner.kind == "class")

    def _is_left_behind(self, old: Declaration) -> bool:
        """Tell whether the new code still asks for a module's name where it was."""
        return not old.owners and bool(self._edits.new.of(old))

    def _was_promised(self, edit: Edit, old: Declaration) -> bool:
        """Tell whether code outside the project may well use a name."""
        before, after = self._edits.old, self._edits.new
        if not before.is_public(old):
            return False
        if not edit.new:
            # A framework may call a method, or a function that a decorator has registered.
            return before.is_exported(old) or bool(old.owners or _decorators(old.nodes))
        if edit.new.own_name == old.own_name:
            return before.is_exported(old) and not after.is_exported(edit.new)
        # What the project itself never used can only have been there for others.
        return before.is_exported(old) or not (before.of(old) or before.tests_mentioning(old))

    def _find_differences(self, edit: Edit) -> list[Difference]:
        declaration = edit.latest
        differences = list(_describe(self._blamed_on(edit)))
        if not (self._edits.new.is_public(declaration) or self._edits.old.is_public(edit.old or declaration)):
            return differences
        mismatches = [
            mismatch for mismatch in self._surfaces.value_mismatches(edit) if not mismatch.is_private
        ]
        if self._edits.new.is_exported(declaration) or not self._users[edit]:
            differences += map(describe_value_mismatch, mismatches)
        else:
            differences += [
                describe_value_mismatch(one) for one in mismatches if not _is_other_form(one.old, one.new)
            ]
        return [
            *differences[: MOST_SHOWN - 1],
            *self._surfaces.header_differences(edit),
            *differences[MOST_SHOWN - 1 :],
        ][:MOST_SHOWN]

    def _blamed_on(self, edit: Edit) -> list[Trial]:
        """Find the differing calls of an edit's own function, or else those that nothing else explains."""
        own = self._own_differing(edit)
        if own:
            return own
        if self._surfaces.has_same_value(edit):
            return []
        is_judged_itself = any(map(_is_evidence, self._own_trials(edit))) or not edit.latest.functions
        blamed = []
        for trial in self._differing(self._trials_of(edit)):
            others = self._edits_run_by(trial.ran | trial.ran_before) - {edit}
            is_explained = any(self._own_differing(other) for other in others)
            is_one_sided = not (edit.old and edit.new) and not edit.latest.functions
            if not (is_judged_itself and is_explained and (edit.latest.functions or is_one_sided)):
                blamed.append(trial)
        return blamed

    def _own_trials(self, edit: Edit) -> list[Trial]:
        return [trial for subject in self._own_subjects[edit] for trial in self._trials.by_subject[subject]]

    def _own_differing(self, edit: Edit) -> list[Trial]:
        return self._differing(self._own_trials(edit))

    def _trials_of(self, edit: Edit) -> list[Trial]:
        """List the calls that bear on an edit: its own, those that ran it, and a value's users'."""
        trials = [*self._own_trials(edit), *self._running[edit]]
        if not self._statements[edit]:
            trials += [trial for subject in self._users[edit] for trial in self._trials.by_subject[subject]]
        return list(dict.fromkeys(trials))

    def _differing(self, trials: Sequence[Trial]) -> list[Trial]:
        """Pick the calls whose difference counts, and isn't the doing of a call before or after it."""
        differing = []
        for trial in filter(self._counts_as_different, trials):
            around = self._edits_run_by(trial.ran_before - trial.ran) - {trial.start.subject.edit}
            if around.isdisjoint(self._differing_alone):
                differing.append(trial)
        return differing

    def _counts_as_different(self, trial: Trial) -> bool:
        """An input of a doubtful type counts only if it leads to changed code that no proper one does."""
        return trial.state == "differs" and bool(not trial.is_doubtful or trial.ran - self._covered_surely)

    def _edits_run_by(self, statements: frozenset[int]) -> set[Edit]:
        return {
            self._subjects.statements[number].edit
            for number in statements
            if number < len(self._subjects.statements)
        }

    def _has_evidence(self, edit: Edit) -> bool:
        return any(map(_is_evidence, self._trials_of(edit)))

    def _why_unknown(self, edit: Edit) -> str:
        """Give the reason why an edit with no difference isn't known to be the same. Empty where it is."""
        declaration = edit.latest
        for side, own in ((OLD, edit.old), (NEW, edit.new)):
            error = self._surfaces.import_error(side, own.path) if own else ""
            if own and error and not self._has_evidence(edit):
                return f"{own.path} can't be imported in the sandbox: {error}"
        if declaration.kind == "statements":
            return "it runs as the module is imported, where no call can compare it"
        if self._statements[edit] or declaration.functions:
            return self._why_function_is_unknown(edit)
        pair = self._surfaces.pair_for(edit)
        if not pair:
            return self._lack_of_time or "its value could not be looked at on both sides"
        if edit.old and pair[1].reads_annotations and edit.old.annotations() != declaration.annotations():
            return "its annotation changed, which its class may act on"
        mismatches = self._surfaces.value_mismatches(edit)
        if self._surfaces.has_same_value(edit):
            return ""
        if declaration.kind == "class" and not self._users[edit]:
            is_plain = all(
                isinstance(part, ast.Name | ast.Attribute | ast.Subscript) for part in declaration.parts
            )
            return (
                ""
                if is_plain and pair[0].bases == pair[1].bases
                else "no call of the class could be compared"
            )
        users = [self._subjects.edit_of(user) for user in self._subjects.users_of(edit)]
        has_changed_with_users = bool(users) and all(
            user and self.conclude(user).behaviour == "same" for user in users
        )
        is_refilled = any(not _is_other_form(one.old, one.new) for one in mismatches if not one.is_private)
        is_pattern = any(str(one.old).startswith("re.compile") for one in mismatches)
        if (is_refilled or is_pattern) and not has_changed_with_users:
            shown = describe_value_mismatch(next(one for one in mismatches if not one.is_private))
            return f"{shown.call} was {shown.old} and is {shown.new}, though no call was found that shows it"
        for subject in self._users[edit]:
            if not any(map(_is_evidence, self._trials.by_subject[subject])):
                return f"{subject.new.declaration.name} uses it, and {self._why_no_call(subject)}"
        return "" if self._users[edit] else "nothing that uses it could be called"

    def _why_function_is_unknown(self, edit: Edit) -> str:
        own_subjects = [subject for subject in self._own_subjects[edit] if not subject.new.is_closure]
        if not self._has_evidence(edit):
            subjects = [*own_subjects, *self._users[edit]]
            return self._why_no_call(subjects[0]) if subjects else "nothing that uses it could be called"
        has_other_decorators = edit.old and _decorators(edit.old.nodes) != _decorators(edit.latest.nodes)
        evidence = filter(_is_evidence, self._trials_of(edit))
        if has_other_decorators and all(trial.is_bare for trial in evidence):
            return "its decorators changed, and it could be called only without them"
        if not own_subjects and self._edits.new.is_public(edit.latest):
            return "it is no longer the same sort of thing, so it could not be called on both sides"
        return self._why_statements_are_unknown(edit)

    def _why_statements_are_unknown(self, edit: Edit) -> str:
        trials = self._trials_of(edit)
        for trial in trials:
            if trial.is_doubtful or trial.is_mixed:
                continue
            if trial.state == "unsteady":
                return "a call that always gave the same now gives another result each time"
            if trial.state == "unconfirmed" and not self._trials.is_noise_alone(trial.start.subject):
                return self._lack_of_time or "a call differed, and that could not be confirmed"
            if trial.state == "other query":
                return OTHER_QUERY
        is_cut_short = any(trial.number in self._trials.cut_short for trial in trials)
        count = sum(map(_is_evidence, trials))
        if is_cut_short and (self._lack_of_time or 0 < count < FEWEST_AGREEING):
            return self._lack_of_time or f"there was time to compare only {counted(count, 'call')}"
        unrun = [
            self._subjects.statements[number] for number in sorted(self._statements[edit] - self._covered)
        ]
        if not unrun:
            return ""
        side = NEW if any(statement.side == NEW for statement in unrun) else OLD
        lines = [str(line) for line in sorted({one.node.lineno for one in unrun if one.side == side})]
        place = f"{'line' if len(lines) == 1 else 'lines'} {listed(lines, 6)}"
        if side == OLD:
            place += " of the old code"
        return self._lack_of_time or f"no call that could be compared ran {place}"

    def _why_no_call(self, subject: Subject) -> str:
        trials = self._trials.by_subject[subject]
        if self._lack_of_time and not trials:
            return self._lack_of_time
        if any(trial.state == "other query" for trial in trials):
            return OTHER_QUERY
        if any(trial.state in ("noisy", "unsteady") for trial in trials):
            return "its result is another in each run"
        if subject in self._trials.given_otherwise and not trials:
            return "the tests call it with other arguments than before"
        if any(trial.state == "private" or trial.first.later for trial in trials):
            return "it leaves private state otherwise, and no later call shows whether that matters"
        return "no test calls it, and no input could be made that it takes"


def _is_evidence(trial: Trial) -> bool:
    """Two versions that crash alike show nothing."""
    return trial.state == "agrees" and not trial.first.is_crash


def _count_compared(trials: Sequence[Trial]) -> int:
    return sum(trial.state in ("agrees", "differs", "unconfirmed") for trial in trials)


def _describe(trials: Sequence[Trial]) -> tuple[Difference, ...]:
    """Describe the plainest call for each of the first few ways of differing."""
    by_sort: dict[object, Trial] = {}
    for trial in sorted(
        trials, key=lambda trial: (trial.start.subject.new.declaration.has_private_name, trial.obscurity)
    ):
        by_sort.setdefault((trial.mismatches[0].aspect, *(rows[-1].ended for rows in trial.rows)), trial)
    return tuple(describe_difference(trial) for trial in list(by_sort.values())[:MOST_SHOWN])


def _is_other_form(old: Tree, new: Tree) -> bool:
    """Tell whether a value holds what it did in another way: as another container, or another pattern."""
    if str(old).startswith("re.compile") or str(new).startswith("re.compile"):
        return True
    if not (is_compound(old) and is_compound(new)):
        return False
    return bool(old[0] != new[0] and sorted(map(str, old[1].values())) == sorted(map(str, new[1].values())))


def _decorators(nodes: Sequence[ast.stmt]) -> list[str]:
    return [ast.dump(mark) for node in nodes for mark in getattr(node, "decorator_list", ())]
