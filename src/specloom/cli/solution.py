"""What `solve`, `fix` and `edit` show as they work, and their verdict."""

from collections.abc import Callable
from dataclasses import replace

from specloom.cli.display import Activity, show_code, show_json
from specloom.cli.person import callbacks_for, person_at
from specloom.cli.verdict import show_verdict
from specloom.core.events import Asked, Cancelled, Event, Noted, Ran
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.core.wording import counted
from specloom.method import Method
from specloom.pipeline.callbacks import Callbacks
from specloom.reporting.verdict_rows import describe_solution


def run_and_show(
    work: Callable[[Callbacks], Solution], yes: bool, force: bool, json: bool, names_model: bool = True
) -> int:
    """Do the work with the terminal's callbacks, show its result, and return the exit status."""

    def introduce(task: Task, method: Method, isolation: str) -> None:
        if names_model:
            _name_model(activity, method, isolation)
        _name_task(activity, task)

    with Activity() as activity:
        person = person_at(activity, yes, json)
        solution = work(
            replace(
                callbacks_for(person, activity, force),
                on_start=introduce,
                on_event=lambda event: _narrate(activity, event),
            )
        )
    if json:
        show_json(solution.to_json())
    elif solution.diff:
        if not (person and solution.diff in person.seen_diffs):
            show_code(solution.diff, stderr=False, language="diff")
    elif solution.code and not solution.files:
        show_code(solution.code, stderr=solution.status == "failed")
    show_verdict(solution, [*describe_solution(solution), ("run", str(solution.run))], stderr=True)
    return 0 if solution.status == "verified" else 1


def _name_model(activity: Activity, method: Method, isolation: str) -> None:
    info = method.model.info
    activity.say(f"Model: {info.name}" + (f" ({info.reason})" if info.reason else ""), "dim")
    if engine := method.engine:
        activity.say(f"Engine: {engine}", "dim")
    activity.say(f"Sandbox: {isolation}", "dim")


def _name_task(activity: Activity, task: Task) -> None:
    if task.wants_tests:
        activity.say("To pass: the project's tests, and one that the model writes", "dim")
        return
    if task.kind == "change":
        claim = "the comparison with the old code" if task.same_behaviour else "your properties"
        first = claim if task.has_claims else "the project's tests"
        if task.examples:
            first = task.examples[0].label
        more = f" and {len(task.examples) - 1:,} more" if len(task.examples) > 1 else ""
        activity.say(f"To pass: {first}{more}", "dim")
        return
    target = (
        next((line for line in task.stub.split("\n") if line[:1] != "@"), "")
        .removeprefix("def ")
        .rstrip(":(")
        or task.name
        or "a function"
    )
    activity.say(f"Writing {target}, with {counted(len(task.examples), 'example')} to pass", "dim")


def _narrate(activity: Activity, event: Event) -> None:
    match event:
        case Asked(purpose=purpose, reply=reply):
            took = "from the cache" if reply.cached else f"in {reply.seconds:.1f} s"
            cut = ", cut off" if reply.truncated else ""
            reasoning = f" ({reply.reasoning_tokens:,} of reasoning)" if reply.reasoning_tokens else ""
            activity.say(f"  {purpose}: {counted(reply.completion_tokens, 'token')}{reasoning} {took}{cut}")
        case Ran(results=results, purpose="check"):
            failure = next((result for result in results if not result.passed), None)
            score = f"  check: {sum(result.passed for result in results)} of {len(results)} passed"
            activity.say(f"{score}; {failure.detail.partition(chr(10))[0][:160]}" if failure else score)
        case Ran(results=[result], purpose="load"):
            activity.say(f"  check: {'it loads' if result.passed else result.detail[:160]}")
        case Ran(results=[result], purpose="trials"):
            activity.say(
                f"  tried {counted(result.output.count(',') + (result.output != '[]'), 'small edit')}"
            )
        case Ran(results=[result], purpose="final"):
            activity.say(f"  final check: {'passed' if result.passed else result.detail[:160]}")
        case Cancelled(calls=calls, completion_tokens=tokens):
            activity.say(
                f"  cancelled {counted(calls, 'prefetched sample')}, after {counted(tokens, 'token')}", "dim"
            )
        case Noted(stage=stage, text=text):
            activity.say(f"  {stage}: " + text, "yellow")
