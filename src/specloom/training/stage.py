"""One stage of training, in one process or in many: prepare the data, fit, and put the model in place."""

import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from specloom.core.advice import advice
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.ports import Progress, no_progress
from specloom.models.engines.convert import check_convertible
from specloom.system.files import exclusively, write_text, writing_to
from specloom.system.settings import open_cache_home
from specloom.system.usage_reports import stop_hub_reports
from specloom.training import dataset
from specloom.training.base_model import BaseModel
from specloom.training.card import card_of
from specloom.training.dataset import DataSummary, Tokeniser
from specloom.training.folder import Json, ModelFolder, step_of
from specloom.training.library import accelerate
from specloom.training.request import TrainRequest, TrainResult, TrainSettings
from specloom.training.resources import Layout, check_disk, has_gpu, layout_for
from specloom.training.selection import Selection
from specloom.training.sources import rows_in
from specloom.training.trainer import LORA_RANK, fit, with_defaults

# The other processes wait while the main one reads the data.
LONGEST_WAIT = timedelta(days=2)


def run_stage(request: TrainRequest, progress: Progress) -> tuple[TrainResult, bool]:
    """Also says whether this is the main process, which alone writes files and reports."""
    stop_hub_reports()
    started, processes = time.monotonic(), accelerate.PartialState(cpu=not has_gpu(), timeout=LONGEST_WAIT)
    is_main, folder = processes.is_main_process, ModelFolder(request.output)
    progress = progress if is_main else no_progress

    def from_main(value: Any) -> Any:
        return accelerate.utils.broadcast_object_list([value])[0]

    base = BaseModel(request.base_location)
    with ExitStack() as stack:
        planned = None
        if is_main:
            lock = open_cache_home() / "locks" / digest(str(folder.path.resolve()))
            stack.enter_context(exclusively(lock, folder.path))
            folder.check_free(request.force)
            stack.callback(folder.tidy)
            planned = _plan(request, base, folder, processes.num_processes, progress)
        settings, data, layout, record, notes = from_main(planned)
        resumed_at = step_of(checkpoint) if (checkpoint := folder.last_checkpoint) else 0
        before, after = fit(base, settings, data, layout, folder, processes, progress)
        if is_main:
            record |= {"loss_before": before, "loss_after": after}
            write_text(folder.staging / "README.md", card_of(record))
            folder.publish(record)
        model = from_main(_as_model(folder.path) if is_main else "")
    worse = advice("The held-out loss did not fall. Try more data, fewer {steps} or a lower {learning_rate}.")
    result = TrainResult(
        model=model,
        rows=data.rows,
        held_out=data.held_out,
        steps=settings.steps,
        loss_before=before,
        loss_after=after,
        dropped=record["dropped"],
        resumed_at=resumed_at,
        seconds=round(time.monotonic() - started, 1),
        notes=(*notes, *[worse] * (after >= before)),
    )
    return result, is_main


def _plan(
    request: TrainRequest, base: BaseModel, folder: ModelFolder, processes: int, progress: Progress
) -> tuple[TrainSettings, DataSummary, Layout, Json, tuple[str, ...]]:
    """All that can be refused is refused here, before any weight is loaded."""
    length = min(request.settings.length, base.window or request.settings.length)
    # With the shortest of sequences, so that a hopeless model is refused before the data is read.
    layout_for(base, request.settings, 1, False, processes)
    selection = Selection(request.allow_test_problems, progress)
    folder.clear_data()
    with writing_to(folder.data):
        rows = rows_in(request.sources, selection.dropped, progress)
        data = dataset.prepare(rows, selection, Tokeniser(base.tokenizer, length), folder.data, progress)
    settings = with_defaults(request.settings.model_copy(update={"length": length}), data)
    layout = layout_for(base, settings, data.longest, data.are_pairs, processes)
    chosen = settings.model_dump(exclude={"epochs"})
    folder.begin({"base": base.fingerprint, "data": data.digest, **chosen}, request.force)
    held = sum(each.stat().st_size for each in folder.work.glob("checkpoint-*/*"))
    check_disk(folder.path, base, settings, held)
    earlier = base.record
    record = {
        "specloom": version("specloom"),
        "name": folder.path.resolve().name,
        "base": base.name,
        "base_on_hub": not base.folder,
        **{name: vars(data)[name] for name in ("sources", "rows", "held_out", "are_pairs")},
        "dropped": dict(selection.dropped),
        "test_problems": sorted({*selection.benchmarks, *earlier.get("test_problems", ())}),
        "checked_against": selection.overlap.checked,
        "settings": chosen,
        "lora_rank": None if settings.full else LORA_RANK,
        "earlier": [*earlier["earlier"], _as_stage(earlier)] if earlier else [],
    }
    return settings, data, layout, record, selection.notes


def _as_stage(record: Json) -> Json:
    origins = sorted({each["origin"] for each in record["sources"]})
    return {
        "name": record["name"],
        "base": record["base"],
        "origins": origins,
        "steps": record["settings"]["steps"],
    }


def _as_model(folder: Path) -> str:
    """The embedded engine where it can run the model, and otherwise transformers."""
    with suppress(InputError):
        check_convertible(folder, folder.name)
        return str(folder.resolve())
    return f"hf/{folder.resolve()}"
