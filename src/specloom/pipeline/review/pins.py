"""The tests that pin a change: they pass now, and fail on the old code."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from specloom.core.behaviour import Change
from specloom.core.review import OtherFile, ReviewedChange
from specloom.pipeline.review.suites import Suites, failure_in, passes_in
from specloom.pipeline.review.twins import Twins, lacks_a_name
from specloom.project.pytest_runner import Case, Files
from specloom.python.stand_ins import add_stubs

# Each costs a run of pytest.
MOST_FILES_TRIED = 8


def pin_changes(suites: Suites, changes: Sequence[Change]) -> list[ReviewedChange]:
    """Give each change the tests that run it, and whose new text fails on the old code."""
    trees = suites.trees
    reaching = {node for change in changes if change.behaviour != "same" for node in change.reached_by}
    old_code = trees.with_old(trees.old_contents.keys() - set(suites.changed_tests))
    failures = _fail_only_with(suites, old_code, _may_fail_on_old_code(suites, reaching))

    # A file that imports a new name fails as a whole, which says nothing of the code that was there before.
    edited = [change for change in changes if change.behaviour not in ("same", "added")]
    unloaded = {node for change in edited for node in change.reached_by if node in failures}
    unloaded = {node for node in unloaded if failures[node].is_file}
    if unloaded:
        failures |= _fail_only_with(suites, {**old_code, **_with_stubs(suites)}, unloaded)

    # An old test that follows a rename fails on the old code too, and shows nothing that it didn't before.
    twins = Twins(suites)
    for node in [node for node in failures if lacks_a_name(failures[node]) or node in unloaded]:
        if twins.is_old(node):
            del failures[node]

    reviewed = []
    for change in changes:
        pins = []
        for node in change.reached_by if change.behaviour != "same" else ():
            if node in failures and (change.behaviour == "added" or not failures[node].is_file):
                pins.append(node)
        reviewed.append(ReviewedChange(**vars(change), pinned_by=tuple(pins)))
    return _pin_new_modules(suites, reviewed)


def _pin_new_modules(suites: Suites, changes: Sequence[ReviewedChange]) -> list[ReviewedChange]:
    """Pin what only runs as a new module is imported, as in a migration, by the tests that need it."""
    trees = suites.trees
    candidates = _may_fail_on_old_code(suites, [case.node for case in suites.after.passing])
    twins = Twins(suites)
    pins_by_file: dict[str, tuple[str, ...]] = {}
    pinned = []
    for change in changes:
        path = change.target.partition("::")[0]
        runs_on_import = change.behaviour == "added" and not (change.reached_by or change.untested_lines)
        if not runs_on_import or path in trees.old.paths:
            pinned.append(change)
            continue
        if path not in pins_by_file and len(pins_by_file) < MOST_FILES_TRIED:
            failing = _fail_only_with(suites, {trees.real(path): None}, candidates)
            pins_by_file[path] = tuple(node for node in failing if not twins.is_old(node))
        pinned.append(replace(change, pinned_by=pins_by_file.get(path, ())))
    return pinned


def pin_other_files(suites: Suites, paths: Sequence[str]) -> list[OtherFile]:
    """Give each file that can't be compared the tests that fail once its old version alone is put back."""
    trees = suites.trees
    candidates = _may_fail_on_old_code(suites, [case.node for case in suites.after.passing])
    # To put pytest's settings back would show only that the tests need the new ones.
    restorable = [path for path in paths if path in trees.old_contents and path not in suites.changed_tests]
    files = []
    for path in paths:
        pins: Collection[str] = ()
        if path in restorable[:MOST_FILES_TRIED]:
            pins = _fail_only_with(suites, trees.with_old([path]), candidates)
        files.append(OtherFile(path, trees.other_files[path], tuple(sorted(pins))))
    return files


def without_pins_in(changes: Sequence[ReviewedChange], file: str) -> list[ReviewedChange]:
    """Forget the tests of a file that has been replaced."""
    return [
        replace(
            change, pinned_by=tuple(node for node in change.pinned_by if not node.startswith(f"{file}::"))
        )
        for change in changes
    ]


def _may_fail_on_old_code(suites: Suites, nodes: Collection[str]) -> list[str]:
    """Leave out the tests that passed there, and that are the same now."""
    return [
        node
        for node in nodes
        if not passes_in(suites.before, node) or node.partition("::")[0] in suites.affected_files
    ]


def _fail_only_with(suites: Suites, files: Files, nodes: Collection[str]) -> dict[str, Case]:
    """Find the tests that fail with these files laid over the new tree, and how.

    They are run without the files too, since a test may fail merely for being run alone.
    """
    if not nodes:
        return {}
    with_files, without = suites.rerun_both(files, {}, nodes)
    failures = {}
    for node in nodes:
        failure = failure_in(with_files, node)
        if failure and passes_in(without, node):
            failures[node] = failure
    return failures


def _with_stubs(suites: Suites) -> Files:
    """The old code, with a stub for each new name that the changed tests mention, so that they load."""
    trees = suites.trees
    files = add_stubs(trees.old, trees.new, trees.changed_code, suites.changed_tests)
    return {trees.real(path): data for path, data in files.items()}
