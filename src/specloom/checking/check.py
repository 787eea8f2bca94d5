"""`check`: a function in, a verdict and the strength of its evidence out."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from specloom.checking.opening import OpenFunction, open_function
from specloom.checking.report import CheckReport
from specloom.checking.request import CheckRequest
from specloom.checking.verdict import caveats, rows_of, unconfirmed_results, verdict
from specloom.checking.weighing import Weighing
from specloom.core.advice import advice, in_keywords
from specloom.core.errors import InputError
from specloom.core.solution import Strength
from specloom.evidence.gathering import Evidence
from specloom.evidence.properties import check_claims
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.change_request import texts
from specloom.project.layout import root_of, top_of
from specloom.project.naming import Named
from specloom.project.placing_tests import free_name, usual_tests_for
from specloom.spec.targets import written_task
from specloom.system.files import check_writable, content_of
from specloom.system.settings import Settings, load_settings
from specloom.system.transactions import write_together


@in_keywords
def check(
    target: str,
    examples: Sequence[str] = (),
    *,
    properties: Sequence[str] = (),
    like: str = "",
    output: str | Path | None = None,
    force: bool = False,
    **settings: Any,
) -> CheckReport:
    """Look for an input on which `target`, given as `FILE::NAME`, is wrong. No model is called.

    Other keywords are the command's settings, such as `python=...`. Raises `SpecloomError`.
    """
    request = CheckRequest(
        str(target),
        str(like or ""),
        texts(examples, "examples"),
        texts(properties, "properties"),
        Path(output) if output else None,
    )
    return run_check(request, load_settings(settings), Callbacks(agrees=lambda question, diff: force))


def run_check(request: CheckRequest, settings: Settings, callbacks: Callbacks) -> CheckReport:
    started, target = time.monotonic(), Named.read(request.target)
    like = Named.read(request.like) if request.like else None
    reference = like.as_reference_for(target.path, target.owner, target.name) if like else None
    task = written_task(target.file.text, target.owner, target.name, request.examples)
    task = replace(task, properties=tuple(request.properties), reference=reference)
    replaced = _agreed_output(request.output, target, callbacks)
    label = f"{target.path.stem.strip('_')}_{target.name.strip('_').lower()}"
    tests_path = request.output or usual_tests_for(
        target.path, label, settings.tests_dir, root_of(target.path)
    )
    with ExitStack() as stack:
        callbacks.progress("Checking the project", 0, None)
        function = open_function(target, task, like, tests_path, settings, stack)
        _check_name_is_free(request.output, function)
        evidence = Evidence(function.under_test)
        check_claims(evidence.function)
        function.check_loading()
        weighing = Weighing(function, evidence)
        weighing.try_examples(task.examples)
        callbacks.progress("Trying inputs", 0, None)
        evidence.gather()
        tests = function.own_tests.result()
        if not (weighing.counterexample or tests.failure):
            callbacks.progress("Trying mutants", 0, None)
            weighing.try_mutants()
        if callbacks.user.chooses:
            weighing.ask(callbacks.user)
        is_due = weighing.tests and (request.output or not (weighing.counterexample or tests.failure))
        test_file = function.as_test_file(replace(function.task, examples=weighing.tests)) if is_due else None
        # While the sandbox is open.
        tests.doctest.result()
        isolation = function.runner.sandbox.isolation
    status, reason, counterexample = verdict(weighing, tests, test_file.result if test_file else None)
    notes, files = [*caveats(weighing), *tests.notes], list[Path]()
    if request.output and test_file and test_file.tests:
        write_together({request.output: test_file.tests}, {request.output: replaced})
        files.append(request.output)
    elif request.output:
        notes.append(f"{request.output} was not written, since there is no example or answer to put in it.")
    return CheckReport(
        status,
        reason,
        rows_of(weighing, tests),
        counterexample,
        weighing.coverage.strength if weighing.coverage and not counterexample else Strength(),
        unconfirmed_results(weighing),
        tuple(notes),
        tuple(files),
        isolation,
        round(time.monotonic() - started, 2),
    )


def _agreed_output(output: Path | None, target: Named, callbacks: Callbacks) -> bytes | None:
    """What the file holds now. All this is settled before any question, so that no answer is lost."""
    if not output:
        return None
    top = top_of(root_of(target.path))
    if output.suffix != ".py" or output.is_dir() or output.resolve() == target.path:
        raise InputError(
            f"{output} can't be the test file. Give a name such as test_{target.name.strip('_')}.py."
        )
    if not output.resolve().is_relative_to(top):
        raise InputError(
            f"{output} is outside the project {top}, whose pytest must run it. Choose a path inside."
        )
    if os.path.exists(output) and not callbacks.agrees(f"{output} exists. Replace it?", ""):
        raise InputError(f"{output} exists, so it was left alone." + advice(" {force} replaces it."))
    check_writable(output)
    return content_of(output)


def _check_name_is_free(output: Path | None, function: OpenFunction) -> None:
    if (
        output
        and not os.path.lexists(output)
        and free_name(function.subject.snapshot, output.resolve(), b"") != output.resolve()
    ):
        raise InputError(
            f"pytest can't tell {output} from the project's other {output.name}. Choose another name."
        )
