"""Evidence beyond the examples: what a program does on calls that nobody gave a result for."""

from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import CheckResult, Outcome
from specloom.core.draft import Draft, Probe
from specloom.core.finding import Finding, Source
from specloom.core.ports import Choice
from specloom.core.task import Task
from specloom.runtime.context import Context
from specloom.strategies.evidence.hard_coded import is_hard_coded, names_every_input
from specloom.strategies.evidence.inputs import fitted, in_place, probes_from, read_calls
from specloom.strategies.shared.asking import ask_in_words, prompt
from specloom.strategies.shared.verify import job_for

PROBE_SECONDS = 0.25
FEWEST_TELLING_PROBES = 4
# With fewer examples than this, their variations alone say too little.
ENOUGH_SEEDS = 2


def choose_probes(draft: Draft, context: Context) -> Draft:
    task = draft.task
    if task.kind != "function" or not draft.candidates:
        return draft
    probes = probes_from(task.examples)
    wanted = not task.examples or (context.attended and len(task.examples) < ENOUGH_SEEDS)
    if wanted and task.name and not task.owner and not context.options.completion:
        with context.while_affordable("inputs"):
            code = draft.best.added if draft.best else ""
            message = prompt("inputs", draft, header=draft.signature)
            text = ask_in_words(context, "inputs", (message,), 80, f"1. {task.name}(")
            probes = probes_from(task.examples, fitted(read_calls(text, task.name), code, task.name))
    draft = _with(probes, draft, context)
    if not task.examples and draft.best and set(draft.best.behaviour) == {"None"}:
        return _with(tuple(replace(probe, call=in_place(probe.call)) for probe in probes), draft, context)
    return draft


def _with(probes: tuple[Probe, ...], draft: Draft, context: Context) -> Draft:
    draft = replace(draft, probes=probes)
    return replace(draft, candidates=tuple(weighed(each, draft, context) for each in draft.candidates))


def weighed(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    """A program that fails an example has nothing to gain from this."""
    if candidate.failure:
        return candidate
    return with_hard_coding(probed(candidate, draft, context), draft.task)


def with_hard_coding(candidate: Candidate, task: Task) -> Candidate:
    """With a finding, if it only looks its examples up."""
    answers = set(candidate.behaviour)
    # A table in disguise: it spells the examples out, and gives one answer to everything else.
    is_blind = (
        len(candidate.behaviour) >= FEWEST_TELLING_PROBES
        and len(answers) == 1
        and answers - {"True", "False", "crashes"}
    )
    is_table = is_hard_coded(candidate.code, task) or (is_blind and names_every_input(candidate.added, task))
    finding = Finding(Source.HARD_CODING, Outcome.WRONG, conclusive=False)
    return candidate.with_findings(Source.HARD_CODING, [finding] if is_table else [])


def probed(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    calls = tuple(probe.call for probe in draft.probes)
    job = replace(job_for(draft.task, candidate.code, calls), seconds=PROBE_SECONDS)
    results = context.run(job, "probe", candidate) if calls else ()
    return candidate.with_findings(Source.PROBE, map(_finding, draft.probes, results))


def _finding(probe: Probe, result: CheckResult) -> Finding:
    """Any result passes, since none is expected, and so does an exception that the code raises itself."""
    outcome = Outcome.PASSED if result.raised_on_purpose else result.outcome
    call = Choice(probe.call, ()).text
    return Finding(Source.PROBE, outcome, call, got=result.behaviour, conclusive=not probe.edge)
