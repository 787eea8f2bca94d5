"""`specloom audit`: its arguments and its output."""

from specloom.cli.display import Activity, say, show_json
from specloom.cli.flags import GrantFlags, JsonFlag, JudgeFlags, SandboxFlags, SuiteArgument, settings_from
from specloom.core.wording import counted
from specloom.grading.audit import audit_suite

LONGEST_REASON = 300


def audit(
    suite: SuiteArgument,
    /,
    *,
    json: JsonFlag = False,
    judging: JudgeFlags = None,
    sandboxes: SandboxFlags = None,
    grants: GrantFlags = None,
) -> int:
    settings = settings_from(judging, sandboxes, grants)
    with Activity() as activity:
        report = audit_suite(suite, settings, activity)
    if json:
        show_json(report)
        return 0
    for label, key in (("broken", "broken"), ("one reference fails", "failed_references")):
        for each in report[key]:
            say(
                f"{label}: {each['id']}: {' '.join(each['reason'].split())[:LONGEST_REASON]}",
                stderr=False,
            )
    references = report["references"]
    parts = [
        f"{report['sound']} of {counted(report['problems'], 'problem')} sound",
        f"{len(report['broken'])} broken",
    ]
    parts += [f"{len(report['unchecked'])} with no reference to run"] if report["unchecked"] else []
    parts += (
        [f"{references['passed']} of {references['total']} references pass"] if references["total"] else []
    )
    conditions = f"{report['protocol']} protocol, isolation {report['isolation']}"
    say(f"{report['suite']}: {', '.join(parts)} ({conditions})", "bold", stderr=False)
    return 0
