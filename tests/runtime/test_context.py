"""`Context` on hand-built ports, with no command around it."""

import threading

import pytest
from fakes import Scripted

from specloom.core.checks import CheckResult, Job, Outcome
from specloom.core.exchange import Message, Request
from specloom.core.options import Options
from specloom.models.cache import CachedModel
from specloom.python.codebase import Codebase
from specloom.runtime.budget import BudgetSpentError
from specloom.runtime.context import Context, Ports
from specloom.runtime.users import AbsentUser

REQUEST = Request((Message("user", "Write inc."),))


def test_a_call_that_is_abandoned_counts_as_unanswered_after_a_resume_too():
    released = threading.Event()
    model = Scripted(lambda prompt: str(released.wait()))
    ports = Ports(CachedModel(model, None), None, AbsentUser())
    events = []
    for _ in ("first", "resumed"):
        context = Context(ports, Options(max_seconds=0.05), events.append, past=list(events))
        with pytest.raises(BudgetSpentError, match="server gave no reply before --max-seconds"):
            context.ask(REQUEST)
        with pytest.raises(BudgetSpentError):
            context.ask(REQUEST)
        assert (context.unanswered_calls, context.cost.calls) == (1, 0)
    released.set()
    assert len(events) == 1


class Project:
    """A sandbox that holds these files, and in which every job passes."""

    def __init__(self, files):
        self._files = files

    def codebase(self):
        return Codebase(list(self._files), lambda path: self._files[path].encode())

    def run(self, job):
        return (CheckResult(Outcome.PASSED),)


def context_of(model, secret="correcthorse", is_measured=False, **more):
    project = Project({"conf.yaml": f"password: {secret}"})
    ports = Ports(CachedModel(model, None), project, AbsentUser(), is_measured=is_measured)
    return Context(ports, Options(), lambda event: None, **more)


def request_with(text):
    return Request((Message("user", f"KeyError: {text}"),), prefix=f"x = '{text}", stop=(text,))


def test_every_request_is_masked_and_its_reply_restored():
    model = Scripted("key = '<secret-1>'", batch=4, spare_batch=2)
    context, request = context_of(model), request_with("correcthorse")
    replies = [context.ask(request), context.ask_beside(request, [request] * 2, "try")]
    replies += context.ask_each([request] * 5)
    assert {reply.text for reply in replies} == {"key = 'correcthorse'"}
    assert {(request.text, request.stop) for request in model.requests} == {
        (request_with("<secret-1>").text, ("<secret-1>",))
    }
    # Each prefetched sample was the one that was then asked for.
    assert len(model.requests) == 7


def test_not_even_the_seed_of_a_request_depends_on_a_secret():
    model = Scripted("")
    for secret in ("correcthorse", "batterystaple"):
        context_of(model, secret).ask(request_with(secret))
    assert model.requests[0] == model.requests[1]


def test_a_benchmarks_prompt_is_masked_only_if_it_shows_a_project(sandbox):
    model, request = Scripted("<secret-1>"), request_with("password = 'correcthorse'")
    ports = Ports(CachedModel(model, None), sandbox, AbsentUser(), is_measured=True)
    assert Context(ports, Options(), lambda event: None).ask(request).text == "<secret-1>"
    assert context_of(model, is_measured=True).ask(request).text == "correcthorse"
    assert ["correcthorse" in prompt for prompt in model.prompts] == [True, False]


def test_a_call_and_a_job_each_say_what_is_being_waited_for():
    labels = []
    context = context_of(Scripted(""), progress=lambda label, done, total: labels.append(label))
    context.ask(REQUEST, "repair")
    for _ in ("run", "remembered"):
        context.run(Job("", ()), "final", None)
    assert labels == ["Waiting for the model: repair", "Running the final check"]
