"""The calls that a project's tests make of some functions, before a change and after it."""

from collections import Counter
from collections.abc import Sequence

from specloom.core.candidate import Candidate
from specloom.core.checks import CallLog, Job
from specloom.core.finding import Counterexample
from specloom.core.logged_call import LoggedCall
from specloom.evidence.likeness import is_alike
from specloom.python.members import Member
from specloom.runtime.context import Context

# Calls by their test, their function, and their place among that test's calls of that function.
Log = dict[tuple[str, str, int], LoggedCall]


def log_calls(candidate: Candidate, members: Sequence[Member], context: Context, run: int = 1) -> Log:
    """Run the project's tests on a candidate, and collect the calls that they make of these functions."""
    if not members:
        return {}
    check = CallLog(tuple((member.path, member.name) for member in members), run)
    (result,) = context.run(Job(candidate.code, (check,)), "survey", candidate)
    log: Log = {}
    counts = Counter[tuple[str, str]]()
    for call in result.logged_calls:
        log[call.test, call.function, counts[call.test, call.function]] = call
        counts[call.test, call.function] += 1
    return log


def find_difference(old: LoggedCall, new: LoggedCall) -> Counterexample | None:
    """If two calls were given the same arguments, compare their results and what they left of those."""
    if not _are_same_arguments(new.arguments, old.arguments):
        return None
    call = f"{new.function.partition('::')[2]}({old.arguments}) in {new.test}"
    if not is_alike(new.result, old.result, is_exact=True):
        return Counterexample(call, old.result, new.result)
    if not _are_same_arguments(new.arguments_after, old.arguments_after):
        return Counterexample(f"the arguments after {call}", old.arguments_after, new.arguments_after)
    return None


def calls_agree(old: LoggedCall, new: LoggedCall) -> bool:
    return _are_same_arguments(new.arguments, old.arguments) and not find_difference(old, new)


def _are_same_arguments(arguments: str, others: str) -> bool:
    return is_alike(f"call(0, {arguments})", f"call(0, {others})", is_exact=True)
