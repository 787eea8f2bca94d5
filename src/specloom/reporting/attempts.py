"""What a report shows of each attempt."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from specloom.benchmarking.summary import AttemptResult
from specloom.core.money import in_dollars
from specloom.core.wording import counted
from specloom.reporting.kinds import is_labelable, kind_by_rule
from specloom.reporting.runs import Run
from specloom.reporting.story import Function, Step, Story, clipped
from specloom.runtime.journal import SOLVE_ATTEMPT, read_events


@dataclass
class Shown:
    id: str
    sample: int
    outcome: str
    detail: str
    code: str
    cost: str
    steps: list[Step]
    tree: list[Function]
    kind: str = ""
    labelable: bool = False
    model_labelled: bool = False
    notes: list[str] = field(default_factory=list)
    # Where `id` is one case of it.
    problem: str = ""

    @property
    def requirement(self) -> str:
        return "\n".join(step.text for step in self.steps if step.turn)


def shown_of(run: Run, attempts: list[AttemptResult], with_prompts: bool) -> Iterator[Shown]:
    stories = {each.name: Story(with_prompts) for each in attempts}
    for name, event in read_events(run.path, stories):
        stories[name].add(event)
    for each in attempts:
        story = stories[each.name]
        if each.levels:
            story.judged(each)
        written = str(each.code.get("solution") or "\n".join(map(str, each.code.get("turns") or ())))
        cost = _cost(each.calls, each.prompt_tokens + each.completion_tokens, each.seconds, each.cost)
        notes = ["It passed the visible examples."] if each.passed_visible and not each.passed else []
        yield Shown(
            each.id,
            each.sample,
            each.outcome,
            each.detail,
            clipped(written),
            cost,
            story.steps,
            story.tree,
            kind_by_rule(each),
            is_labelable(each),
            notes=notes + [f"The problem is broken: {each.flaw}."] * bool(each.flaw),
            problem=each.problem if each.problem != each.id else "",
        )


def shown_solve(run: Run) -> Shown:
    story, result = Story.of(event for _, event in read_events(run.path, [SOLVE_ATTEMPT])), run.result
    name = run.settings.get("task", {}).get("name") or run.command
    if not result:
        return Shown(name, 0, "partial", "The run is unfinished.", "", "", story.steps, story.tree)
    examples = [
        f"{'Passed' if each['passed'] else 'Failed'}: {each['text']} {each['detail']}".strip()
        for each in result["examples"]["results"]
    ]
    cost = _cost(result["calls"], sum(result["tokens"].values()), result["seconds"], result.get("cost"))
    return Shown(
        name,
        0,
        result["status"],
        result["reason"],
        clipped(result["code"] if run.command == "solve" else result["diff"]),
        cost,
        story.steps,
        story.tree,
        notes=[*examples, *result["notes"]],
    )


def _cost(calls: int, tokens: int, seconds: float, dollars: float | None) -> str:
    return f"{counted(calls, 'call')}, {tokens:,} tokens, {seconds:.1f} s" + (
        f", {in_dollars(dollars)}" * bool(dollars)
    )
