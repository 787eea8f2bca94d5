"""`specloom grade`: its arguments and its output."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specloom.cli.display import Activity, outcome_rows, show_json, show_rows
from specloom.cli.flags import (
    GrantFlags,
    JsonFlag,
    JudgeFlags,
    RayFlag,
    SandboxFlags,
    SinceFlag,
    SuiteArgument,
    UntilFlag,
    ray_from,
    settings_from,
)
from specloom.core.errors import InputError, SandboxError
from specloom.core.wording import counted
from specloom.grading.grade import grade_file
from specloom.grading.repositories.counts import likenesses_in_words
from specloom.suites.dates import DateRange


def grade(
    suite: SuiteArgument,
    samples: Annotated[
        Path,
        Parameter(
            help="JSON Lines with task_id and completion or solution, another grader's samples, or"
            " SWE-bench's predictions."
        ),
    ],
    /,
    *,
    k: Annotated[
        str | None,
        Parameter(
            name="-k", help="The k of pass@k. Default: 1, 10 and 100, as far as there are enough samples."
        ),
    ] = None,
    out: Annotated[Path | None, Parameter(alias="-o", help="Write each row back with its verdict.")] = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    ray: RayFlag = None,
    json: JsonFlag = False,
    judging: JudgeFlags = None,
    sandboxes: SandboxFlags = None,
    grants: GrantFlags = None,
) -> int:
    try:
        ks = [int(each) for each in k.replace(",", " ").split()] if k else None
    except ValueError:
        raise InputError(f"-k can't be {k!r}. Use whole numbers, as in -k 1,10.") from None
    settings = settings_from(judging, sandboxes, grants)
    with Activity() as activity:
        result = grade_file(
            suite, samples, ks, out, settings, activity, ray_from(ray), DateRange.of(since, until)
        )
    if json:
        show_json(result.to_json())
    else:
        size = f"{counted(result.samples, 'sample')} of {counted(result.problems, 'problem')}"
        compared = [("behaviour", likenesses_in_words(result.behaviour))] if result.behaviour else []
        show_rows(
            [
                ("suite", f"{result.suite}: {size}, in {result.seconds:.1f} s"),
                *((f"pass@{each}", f"{score:.1%}") for each, score in result.pass_at.items()),
                *outcome_rows(result.outcomes),
                *compared,
                ("judged", f"{result.protocol} protocol, isolation {result.isolation}"),
                *(("note", note) for note in result.notes),
                *([("wrote", str(out))] if out else []),
            ]
        )
    return SandboxError.exit_status if "error" in result.outcomes else 0
