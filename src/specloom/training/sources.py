"""From what the user names to rows: a file of rows, a run, a suite's references or a folder of code."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from specloom.benchmarking.sweep_folder import is_sweep
from specloom.core.errors import InputError
from specloom.core.ports import Progress
from specloom.grading.grader import request_for
from specloom.reporting.runs import open_runs
from specloom.runtime.journal import EVENTS, MANIFEST
from specloom.suites import catalogue
from specloom.suites.benchmarks import benchmark_of
from specloom.suites.formats import apps
from specloom.suites.records import read_records
from specloom.suites.suite import MAX_PROBLEM_CHARACTERS, Suite
from specloom.system.settings import runs_home
from specloom.training.code_folders import documents, python_files
from specloom.training.rows import Row, Source, is_row, read_rows, row_of
from specloom.training.runs import ROWS_PER_PROBLEM, rows_of_runs


def check_sources(named: Sequence[str]) -> None:
    if not named:
        raise InputError("Name what to train on: a file of rows, a run, a suite or a folder of code.")
    for name in named:
        if not (name and os.path.exists(name)) and not _is_run(name) and not _is_named_suite(name):
            raise InputError(f"{name!r} is not a file, a folder, a run or a suite's name. Check the path.")


def rows_in(named: Sequence[str], dropped: Counter[str], progress: Progress) -> Iterator[Row]:
    """`dropped` counts, by reason, what gives no row."""
    # Together, since they may have problems in common.
    yield from rows_of_runs(open_runs([*filter(_is_run, named)]))
    for name in (each for each in named if not _is_run(each)):
        path = Path(name)
        if _is_named_suite(name) or (path.is_dir() and apps.folders_in(path)):
            yield from _references(name, dropped, progress)
        elif path.is_dir():
            if not (files := python_files(path, dropped)):
                raise InputError(f"{name} holds no Python files. If it holds rows or suites, name each file.")
            yield from documents(files, path.resolve(), dropped)
        elif path.suffix.lower() == ".py":
            yield from documents([path.resolve()], path.resolve().parent, dropped)
        else:
            yield from read_rows(path) if _holds_rows(path) else _references(name, dropped, progress)


def _is_named_suite(name: str) -> bool:
    return name.lower() in ("starter", *catalogue.SOURCES)


def _is_run(name: str) -> bool:
    path = Path(name) if os.path.exists(name) else runs_home() / name
    return is_sweep(path) or all(os.path.exists(path / file) for file in (MANIFEST, EVENTS))


def _holds_rows(path: Path) -> bool:
    with closing(record for _, record in read_records(path, MAX_PROBLEM_CHARACTERS)) as records:
        if (first := next(records, None)) is None:
            raise InputError(f"{path} is empty. `specloom export` writes a file of rows.")
    return is_row(first)


def _references(name: str, dropped: Counter[str], progress: Progress) -> Iterator[Row]:
    with Suite(name, progress=progress) as suite:
        suite.refuse_changes("Run `specloom bench` on them, and train on that run.")
        origin = Path(suite.name).name
        for problem in suite:
            if problem.flaw or not problem.references:
                dropped["with no reference, or a broken test"] += 1
                continue
            benchmark = benchmark_of(suite.benchmark or origin, problem.group)
            source = Source(origin, problem.group, benchmark=benchmark)
            for program in problem.references[:ROWS_PER_PROBLEM]:
                yield row_of(source, request_for(problem.whole_task()), program)
