"""`forge`: each offer is made sound, described and added to the suite, or dropped with its reason."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from specloom.core.advice import advice, in_keywords
from specloom.core.digest import digest
from specloom.core.errors import InputError, WindowError
from specloom.core.options import named_settings
from specloom.core.ports import Model, Progress, no_progress
from specloom.forging.commits.run import forge_commits
from specloom.forging.describe import described
from specloom.forging.material import DroppedError, Material, Offer
from specloom.forging.result import ForgeResult
from specloom.forging.soundness import Sound, make_sound
from specloom.forging.sources import Sources, check_named
from specloom.grading.judge import Judge
from specloom.method import open_plain
from specloom.sandbox.opening import open_sandbox
from specloom.spec.requirement import MAX_REQUIREMENT_BYTES
from specloom.suites.formats.codeflow import is_forged
from specloom.suites.records import Record, read_records
from specloom.suites.suite import MAX_PROBLEM_CHARACTERS
from specloom.system.files import check_writable, exclusively, read_text, write_text
from specloom.system.settings import Settings, load_settings, open_cache_home
from specloom.workers.threads import in_parallel, usable_cores

DEFAULT_WORKERS = 4


@in_keywords
def forge(
    sources: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    editorial: str | Path | None = None,
    limit: int | None = None,
    commits: int | None = None,
    model: str | Model | None = None,
    **settings: Any,
) -> ForgeResult:
    """Make multi-turn problems from repositories and contest problems, and add them to the suite `output`.

    With `commits`, it makes repository tasks from that many of the newest commits of one git repository.
    Other keywords are the command's settings. Raises `SpecloomError`.
    """
    named = [str(sources)] if isinstance(sources, str | Path) else [*map(str, sources)]
    loaded = load_settings({**settings, **named_settings(model, None)})
    explanation = Path(editorial) if editorial else None
    return run_forge(named, Path(output), explanation, limit, loaded, no_progress, model, commits)


def run_forge(
    named: Sequence[str],
    output: Path,
    editorial: Path | None,
    limit: int | None,
    settings: Settings,
    progress: Progress,
    model: str | Model | None = None,
    commits: int | None = None,
) -> ForgeResult:
    if commits is None:
        check_named(named)
    elif len(named) != 1 or editorial or commits < 1:
        raise InputError(advice("{commits} counts from 1, and takes one repository and no {editorial}."))
    if not named or (editorial and len(named) > 1) or (limit is not None and limit < 1):
        raise InputError(
            advice("Name at least one source, and only one with {editorial}. {limit} counts from 1.")
        )
    check_writable(output)
    explanation = read_text(editorial, MAX_REQUIREMENT_BYTES) if editorial else ""
    with ExitStack() as stack:
        stack.enter_context(exclusively(open_cache_home() / "locks" / digest(str(output.resolve())), output))
        if commits:
            return forge_commits(Path(named[0]), commits, output, limit, settings, progress, model)
        forged = ForgedSuite(output, limit)
        workers = settings.workers or DEFAULT_WORKERS
        sandbox = stack.enter_context(open_sandbox(settings, min(workers, usable_cores())))
        method = open_plain(model, settings, workers, progress, stack)
        # The second pass hashes differently, which shows a result that depends on a set's order.
        judges = [Judge(sandbox), Judge(stack.enter_context(open_sandbox(settings, hash_seed=1)))]
        new_context = partial(method.context, sandbox)

        def make(offer: Offer) -> Record | None:
            try:
                sound = _soundest(offer[1](), judges)
                return described(sound, new_context()) if forged.reserve(sound.material) else None
            except WindowError:
                forged.drop(offer[0], DroppedError("it doesn't fit the model's window"))
            except (RecursionError, ValueError) as error:
                forged.drop(offer[0], DroppedError("its code can't be taken apart", str(error)))
            except DroppedError as dropped:
                forged.drop(offer[0], dropped)
            return None

        sources = Sources(settings, explanation, sandbox, new_context, progress, forged.drop)
        stack.callback(forged.save)
        for record in stack.enter_context(
            closing(in_parallel(make, forged.new_among(sources, named), workers))
        ):
            forged.added += [record] if record else []
            progress(
                f"Forging: {len(forged.added)} kept, {len(forged.dropped)} dropped", len(forged.added), limit
            )
    return replace(forged.result(sources.codeforces.notes), cost=method.spending.cost)


def _soundest(materials: Iterator[Material], judges: Sequence[Judge]) -> Sound:
    """The first with several turns, or else the first."""
    first, fault = None, DroppedError("it has no solution")
    for material in materials:
        try:
            if len((sound := make_sound(material, judges)).pieces) > 1:
                return sound
            first = first or sound
        except DroppedError as dropped:
            fault = dropped
    if not first:
        raise fault
    return first


class ForgedSuite:
    """The suite's problems, old and new. An interrupted run saves what it has, and its replies are cached."""

    def __init__(self, path: Path, limit: int | None) -> None:
        self.added: list[Record] = []
        self.dropped: list[dict[str, str]] = []
        self._path, self._room = path, limit
        self._old = (
            [record for _, record in read_records(path, MAX_PROBLEM_CHARACTERS)]
            if os.path.exists(path)
            else []
        )
        if not all(map(is_forged, self._old)):
            raise InputError(
                f"{path} exists and is not a forged suite." + advice(" Give {output} another name.")
            )
        self._ids = {record["problem-id"] for record in self._old}
        self._programs = {record["solution"] for record in self._old}
        self._known = 0
        self._lock = threading.Lock()

    def new_among(self, sources: Sources, named: Sequence[str]) -> Iterator[Offer]:
        offered = set()
        for source in named:
            for offer in sources.offers(source):
                if self._room == 0:
                    return
                if offer[0] in offered:
                    self.drop(offer[0], DroppedError("another problem has its id", source))
                elif offer[0] not in self._ids:
                    yield offer
                else:
                    self._known += 1
                offered.add(offer[0])

    def reserve(self, material: Material) -> bool:
        with self._lock:
            if material.program in self._programs:
                raise DroppedError("another problem has the same code")
            if self._room == 0:
                return False
            self._programs.add(material.program)
            self._room = self._room and self._room - 1
            return True

    def drop(self, identifier: str, why: DroppedError) -> None:
        self.dropped.append({"id": identifier, "reason": why.reason, "detail": why.detail})

    def save(self) -> None:
        if self.added:
            new = sorted(self.added, key=lambda record: record["problem-id"])
            write_text(self._path, json.dumps([*self._old, *new], indent=1) + "\n")

    def result(self, notes: Sequence[str]) -> ForgeResult:
        records = [*self._old, *self.added]
        turns, depths = (
            dict(sorted(Counter(each[key] for each in records).items()))
            for key in ("overall-turns", "overall-depth")
        )
        if self._known:
            notes = [
                *notes,
                f"{self._known} ids are in the suite already, and were left as they are, even if"
                " their source has changed.",
            ]
        dropped = tuple(sorted(self.dropped, key=lambda each: each["id"]))
        return ForgeResult(self._path, len(records), len(self.added), turns, depths, dropped, tuple(notes))
