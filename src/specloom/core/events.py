"""What the journal holds. Each effect has a `key`, by which a resumed attempt finds it again."""

from dataclasses import dataclass
from typing import Literal

from specloom.core.checks import CheckResult
from specloom.core.exchange import Reply, Request


@dataclass(frozen=True)
class Asked:
    key: str
    purpose: str
    request: Request
    reply: Reply
    # The simulated user's calls are not the solver's, and don't count against its budget.
    by_user: bool = False
    kind: Literal["asked"] = "asked"


@dataclass(frozen=True)
class Ran:
    key: str
    program: str
    results: tuple[CheckResult, ...]
    kind: Literal["ran"] = "ran"


@dataclass(frozen=True)
class Consulted:
    key: str
    shown: str
    answer: str
    kind: Literal["consulted"] = "consulted"


@dataclass(frozen=True)
class Noted:
    """A decision: `fallback` to a simpler stage, or a `budget` that ran out."""

    key: str
    topic: Literal["fallback", "budget"]
    stage: str
    text: str
    kind: Literal["noted"] = "noted"


Event = Asked | Ran | Consulted | Noted
