"""Turn a rough requirement into verified Python, and measure which model and workflow does that best."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specloom.api import solve as solve
    from specloom.context import Context as Context
    from specloom.core.draft import Draft as Draft
    from specloom.core.errors import ModelError as ModelError
    from specloom.core.errors import SpecloomError as SpecloomError
    from specloom.core.exchange import Message as Message
    from specloom.core.exchange import ModelInfo as ModelInfo
    from specloom.core.exchange import Reply as Reply
    from specloom.core.exchange import Request as Request
    from specloom.core.ports import Model as Model
    from specloom.core.solution import Solution as Solution
    from specloom.forging.pipeline import ForgeResult as ForgeResult
    from specloom.forging.pipeline import forge as forge
    from specloom.measure.grading import GradeResult as GradeResult
    from specloom.measure.grading import grade as grade
    from specloom.measure.runner import bench as bench
    from specloom.measure.summary import BenchResult as BenchResult
    from specloom.stages.implement import write as write
    from specloom.stages.verify import offer as offer

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "api": "solve",
    "context": "Context",
    "core.draft": "Draft",
    "core.errors": "ModelError SpecloomError",
    "core.exchange": "Message ModelInfo Reply Request",
    "core.ports": "Model",
    "core.solution": "Solution",
    "forging.pipeline": "ForgeResult forge",
    "measure.grading": "GradeResult grade",
    "measure.runner": "bench",
    "measure.summary": "BenchResult",
    "stages.implement": "write",
    "stages.verify": "offer",
}
__all__ = sorted(name for names in _HOMES.values() for name in names.split())


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"specloom.{home}"), name)
    raise AttributeError(f"module 'specloom' has no attribute {name!r}")
