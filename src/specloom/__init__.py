"""Turn a rough requirement into verified Python, and measure which model and workflow does that best."""

from importlib import import_module

# Not from `typing`: under `python -m specloom`, the current folder is still first on the path at this point.
TYPE_CHECKING = False
if TYPE_CHECKING:
    __version__: str

    from specloom.benchmarking.bench import bench as bench
    from specloom.benchmarking.summary import BenchResult as BenchResult
    from specloom.core.draft import Draft as Draft
    from specloom.core.errors import ModelError as ModelError
    from specloom.core.errors import SpecloomError as SpecloomError
    from specloom.core.exchange import Message as Message
    from specloom.core.exchange import ModelInfo as ModelInfo
    from specloom.core.exchange import Reply as Reply
    from specloom.core.exchange import Request as Request
    from specloom.core.ports import Model as Model
    from specloom.core.review import Review as Review
    from specloom.core.solution import CheckReport as CheckReport
    from specloom.core.solution import Solution as Solution
    from specloom.core.solution import Undone as Undone
    from specloom.forging.pipeline import forge as forge
    from specloom.forging.result import ForgeResult as ForgeResult
    from specloom.grading.grade import GradeResult as GradeResult
    from specloom.grading.grade import grade as grade
    from specloom.grading.grader import Grader as Grader
    from specloom.grading.grader import Score as Score
    from specloom.pipeline.api import check as check
    from specloom.pipeline.api import edit as edit
    from specloom.pipeline.api import fix as fix
    from specloom.pipeline.api import review as review
    from specloom.pipeline.api import solve as solve
    from specloom.pipeline.api import undo as undo
    from specloom.reporting.sweep import SweepResult as SweepResult
    from specloom.reporting.sweep import sweep as sweep
    from specloom.runtime.context import Context as Context
    from specloom.strategies.shared.verify import offer as offer
    from specloom.strategies.shared.writing import write as write
    from specloom.training.request import TrainResult as TrainResult
    from specloom.training.train import train as train

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "pipeline.api": "check edit fix review solve undo",
    "runtime.context": "Context",
    "core.draft": "Draft",
    "core.errors": "ModelError SpecloomError",
    "core.exchange": "Message ModelInfo Reply Request",
    "core.ports": "Model",
    "core.review": "Review",
    "core.solution": "CheckReport Solution Undone",
    "forging.pipeline": "forge",
    "forging.result": "ForgeResult",
    "grading.grade": "GradeResult grade",
    "grading.grader": "Grader Score",
    "benchmarking.bench": "bench",
    "benchmarking.summary": "BenchResult",
    "reporting.sweep": "SweepResult sweep",
    "training.train": "train",
    "training.request": "TrainResult",
    "strategies.shared.writing": "write",
    "strategies.shared.verify": "offer",
}
__all__ = sorted(name for names in _HOMES.values() for name in names.split())


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("specloom")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"specloom.{home}"), name)
    raise AttributeError(f"module 'specloom' has no attribute {name!r}")
