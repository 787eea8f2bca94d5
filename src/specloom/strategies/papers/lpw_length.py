"""How long LPW's plans, walk-throughs and diagnoses may be.

The authors set no limit, and a large model gets none here. A small one rambles or drifts into code, so it
is asked to be brief, and its reply is capped.
"""

from specloom.core.options import LONG_OUTPUT_CAP
from specloom.runtime.context import Context


def needs_brevity(context: Context) -> bool:
    return context.policy.model_class == "small"


def length_for(is_brief: bool, brief_tokens: int) -> int:
    """Give the `length` for `ask_in_words`, which would otherwise cap any model on this machine."""
    return brief_tokens if is_brief else LONG_OUTPUT_CAP
