"""The programs that passed and failed in runs of `bench` and `solve`, as rows."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from specloom.benchmarking.summary import attempt_name
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.events import Asked, Event, Posed, Ran
from specloom.core.exchange import Request
from specloom.prompts import render
from specloom.python.syntax import parse, without_docstrings
from specloom.python.tidy import assemble
from specloom.reporting.runs import Run
from specloom.runtime.journal import SOLVE_ATTEMPT, read_events
from specloom.suites.benchmarks import benchmark_of
from specloom.training.rows import Row, Source, row_of

# Or the easy problems, which have the most, would crowd out the rest.
ROWS_PER_PROBLEM = 4


@dataclass
class Attempt:
    source: Source
    program: str
    passed: bool
    posed: list[str] = field(default_factory=list)
    first_prompt: str = ""
    failed_tries: list[str] = field(default_factory=list)
    # `diff` for a repository task, whose program is a patch.
    language: str = "python"

    @property
    def prompt(self) -> str:
        """As the model was first asked for code. Several turns become one request."""
        if len(self.posed) <= 1 and self.first_prompt:
            return self.first_prompt
        return render("training_row", requests=self.posed, opening="")

    def take_in(self, event: Event) -> None:
        if isinstance(event, Posed):
            self.posed.append(event.text)
        elif isinstance(event, Asked) and event.purpose == "write" and not self.first_prompt:
            self.first_prompt = _standing_alone(event.request)
        elif isinstance(event, Ran) and event.purpose == "check" and event.reply and not event.repeated:
            is_wrong = any(each.conclusive and not each.passed for each in event.results)
            if is_wrong:
                self.failed_tries.append(event.program)


def rows_of_runs(runs: Sequence[Run], as_pairs: bool = False) -> Iterator[Row]:
    by_problem: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in itertools.chain.from_iterable(map(_attempts_in, runs)):
        by_problem[attempt.source.origin, attempt.source.problem].append(attempt)
    for attempts in by_problem.values():
        yield from itertools.islice(_pairs(attempts) if as_pairs else _passes(attempts), ROWS_PER_PROBLEM)


def _passes(attempts: Sequence[Attempt]) -> Iterator[Row]:
    for attempt in _distinct_passes(attempts).values():
        yield row_of(attempt.source, attempt.prompt, attempt.program, language=attempt.language)


def _pairs(attempts: Sequence[Attempt]) -> Iterator[Row]:
    """Programs that only the hidden tests refuted come first, since they are the nearest misses."""
    passes = _distinct_passes(attempts)
    failed = [each.program for each in attempts if not each.passed]
    # A try at one turn is no answer to the whole problem.
    failed += [program for each in attempts if len(each.posed) <= 1 for program in each.failed_tries]
    by_shape = {_shape_of(program, attempts[0].language): program for program in failed}
    failures = {shape: program for shape, program in by_shape.items() if shape and shape not in passes}
    for better, worse in zip(itertools.cycle(passes.values()), failures.values()):
        yield row_of(better.source, better.prompt, better.program, worse, better.language)


def _distinct_passes(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    found: dict[str, Attempt] = {}
    for each in attempts:
        if each.passed and (key := _shape_of(each.program, each.language)):
            found.setdefault(key, each)
    return found


def _shape_of(program: str, language: str) -> str:
    """Comments, docstrings and layout make no difference in Python. Empty for what isn't a program."""
    if language == "diff":
        return program.strip()
    tree = parse(without_docstrings(program))
    return digest(ast.dump(tree)) if tree and tree.body else ""


def _attempts_in(run: Run) -> Iterator[Attempt]:
    if run.command not in ("bench", "solve"):
        raise InputError(f"{run.path} is a run of {run.command}. Rows come from runs of bench and solve.")
    attempts = _of_bench(run) if run.command == "bench" else _of_solve(run)
    for name, event in read_events(run.path, attempts):
        attempts[name].take_in(event)
    for each in attempts.values():
        if each.posed or each.first_prompt:
            problem = each.source.problem or digest(each.posed or each.first_prompt)[:12]
            yield replace(each, source=replace(each.source, problem=problem))


def _of_bench(run: Run) -> dict[str, Attempt]:
    suite, attempts = str(run.settings.get("suite")), {}
    for each in run.judged:
        # Turns that each built on the references were never run together.
        if not each.flaw and each.code.get("history") != "reference":
            benchmark = benchmark_of(run.settings.get("benchmark") or suite, each.problem)
            source = Source(suite, each.id, str(run.settings.get("model")), run.name, benchmark)
            if "model_patch" in each.code:
                attempt = Attempt(source, each.code["model_patch"], each.passed, language="diff")
            elif "turns" in each.code:
                attempt = Attempt(source, assemble(*each.code["turns"]), each.passed)
            else:
                attempt = Attempt(source, each.code.get("solution", ""), each.passed)
            attempts[attempt_name(each.id, each.sample)] = attempt
    return attempts


def _of_solve(run: Run) -> dict[str, Attempt]:
    status, source = run.result.get("status"), Source("solve", "", str(run.settings.get("model")), run.name)
    attempt = Attempt(source, run.result.get("code", ""), status == "verified")
    return {SOLVE_ATTEMPT: attempt} if status in ("verified", "failed") else {}


def _standing_alone(request: Request) -> str:
    """A prompt leaves out what its prefill shows, unless that is only the function's name."""
    opening = request.prefix.removeprefix("```python\n").strip()
    said = [each.content for each in request.messages[:1]]
    if said and "\n" not in opening and "(" not in opening:
        return said[0]
    return render("training_row", requests=said, opening=opening)
