"""`Context` on hand-built ports, with no command around it."""

import threading

import pytest
from fakes import Scripted

from specloom.core.exchange import Message, Request
from specloom.core.options import Options
from specloom.models.cache import CachedModel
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
