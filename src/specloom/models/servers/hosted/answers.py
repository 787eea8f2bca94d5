"""The library's responses and errors, in our terms."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_ai import exceptions, messages

from specloom.models.servers.api import Answer, Parameters
from specloom.models.servers.faults import Cause, ServerFault, complaint_in, fault_of

# What the library knows better than a status and a few words do.
CAUSES = {
    exceptions.ModelContextWindowExceededError: Cause.OVERFLOW,
    exceptions.ModelQuotaExceededError: Cause.NO_CREDIT,
    exceptions.ModelAuthenticationError: Cause.KEY,
}
# A parameter's names in the providers' bodies, at any depth.
ON_THE_WIRE = {
    "temperature": r'"temperature"',
    "top_p": r'"top_?[pP]"',
    "reasoning_effort": r'"(reasoning|reasoning_effort|thinking|effort|thinking_?[cC]onfig|prompt_mode)"',
}


def answer_of(
    response: messages.ModelResponse, parameters: Parameters, sent: dict[str, Any], total_tokens: int
) -> Answer:
    """Turn the library's response into an answer. `sent` and `total_tokens` are as seen on the wire."""
    usage, details = response.usage, response.provider_details or {}
    thoughts = [part.content for part in response.parts if isinstance(part, messages.ThinkingPart)]
    wire, cost = json.dumps(sent), details.get("cost")
    return Answer(
        response.text or "",
        sent,
        is_cut=response.finish_reason == "length",
        failure=_failure(response),
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=total_tokens,
        reasoning_tokens=usage.output_reasoning_tokens,
        reasoning_characters=sum(map(len, thoughts)),
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        model=response.model_name or "",
        host=str(details.get("downstream_provider") or ""),
        cost=None if cost is None else float(cost),
        left_out=frozenset(
            name for name, spelt in ON_THE_WIRE.items() if name in parameters and not re.search(spelt, wire)
        ),
    )


def _failure(response: messages.ModelResponse) -> str:
    details = response.provider_details or {}
    if refusal := details.get("refusal"):
        return f"the model refused: {refusal}"
    if response.finish_reason in ("stop", "length"):
        return ""
    reason = details.get("block_reason") or details.get("finish_reason") or response.finish_reason
    return f"it ended with {reason}" if reason else "it ended early"


@contextmanager
def library_faults() -> Iterator[None]:
    try:
        yield
    except exceptions.ModelHTTPError as error:
        fault = fault_of(error.status_code, error.body, error.headers or {})
        fault.wait = fault.wait or error.retry_after or 0.0
        if fault.cause is Cause.REJECTED:
            known = (cause for kind, cause in CAUSES.items() if isinstance(error, kind))
            fault.cause = next(known, fault.cause)
        raise fault from None
    except exceptions.ModelConnectionError as error:
        is_timeout = isinstance(error, exceptions.ModelTimeoutError)
        cause = (
            Cause.UNREACHABLE if error.phase == "connect" else Cause.SILENT if is_timeout else Cause.PASSING
        )
        raise ServerFault(cause, error.message) from None
    except TimeoutError:
        raise ServerFault(Cause.REJECTED, "an answer that never ends") from None
    except (exceptions.AgentRunError, exceptions.UserError) as error:
        raise ServerFault(Cause.REJECTED, error.message) from None
    except Exception as error:
        # The SDKs let all kinds of error through from an answer that isn't of their API.
        complaint = f"something that can't be read ({type(error).__name__}: {complaint_in(str(error))})"
        raise ServerFault(Cause.REJECTED, complaint) from None
