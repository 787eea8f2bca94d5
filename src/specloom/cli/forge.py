"""`specloom forge`: its arguments and its output."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specloom.cli.display import Activity, say, show_json, show_rows
from specloom.cli.flags import GrantFlags, JsonFlag, ModelFlags, SandboxFlags, settings_from
from specloom.core.errors import InputError
from specloom.core.money import in_dollars
from specloom.core.wording import counted
from specloom.forging.pipeline import run_forge
from specloom.forging.result import ForgeResult


def forge(
    *source: Annotated[
        str, Parameter(help="A project's folder, APPS or CodeContests data, or a Codeforces page or id.")
    ],
    output: Annotated[Path, Parameter(alias="-o", help="The suite to write, or to add to.")],
    commits: Annotated[
        int | None, Parameter(help="Make repository tasks from the newest N commits of a git repository.")
    ] = None,
    editorial: Annotated[
        Path | None, Parameter(help="Text that explains a contest problem's solution.")
    ] = None,
    limit: Annotated[int | None, Parameter(help="Add at most N problems.")] = None,
    timeout: Annotated[
        float | None,
        Parameter(help="CPU seconds for one file of a project's tests. With --commits, seconds for a test."),
    ] = None,
    workers: Annotated[int | None, Parameter(help="How many problems to work on side by side.")] = None,
    json: JsonFlag = False,
    models: ModelFlags = None,
    sandboxes: SandboxFlags = None,
    grants: GrantFlags = None,
) -> int:
    settings = settings_from(models, sandboxes, grants, timeout=timeout, workers=workers)
    with Activity() as activity:
        result = run_forge(source, output, editorial, limit, settings, activity, commits=commits)
    if json:
        show_json(result.to_json())
    else:
        show_rows(_rows(result))
    if not result.problems:
        say("error: No problem could be made, so nothing was written. The summary says why.")
        return InputError.exit_status
    return 0


def _rows(result: ForgeResult) -> Iterator[tuple[str, str]]:
    yield "suite", f"{result.suite}: {counted(result.problems, 'problem')}, {result.added} of them new"
    for label, counts in (("turns", result.by_turns), ("depth", result.by_depth)):
        if counts:
            yield label, ", ".join(f"{count} with {value}" for value, count in counts.items())
    by_reason = defaultdict(list)
    for each in result.dropped:
        by_reason[each["reason"]].append(each)
    for reason, (first, *others) in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        example = first["id"] + (f" ({first['detail'][:200]})" if first["detail"] else "")
        yield f"dropped {1 + len(others)}", f"{reason}: {example}{', ...' * bool(others)}"
    if result.cost:
        yield "cost", in_dollars(result.cost)
    yield from (("note", note) for note in result.notes)
