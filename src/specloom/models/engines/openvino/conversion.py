"""A GGUF file's copy in the form that OpenVINO runs: made and tried once, in a child process."""

import json
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from specloom.core.ports import Progress
from specloom.models.engines.child import Child, ChildFailedError, Json
from specloom.system.files import write_text, writing_to

# Raise this when the network changes. A copy in an older format is then made again from its GGUF file.
FORMAT = 1
# Written last, so a folder that has it is whole.
OUTCOME = "outcome.json"


class NotConvertedError(Exception):
    def __init__(self, reason: str, is_expected: bool) -> None:
        super().__init__(reason)
        # The file is of a kind that is left to llama.cpp. Nothing went wrong.
        self.is_expected = is_expected


class Conversion:
    def __init__(self, source: Path, fingerprint: str, has_vnni: bool, store: Path) -> None:
        self.source = source
        self.folder = store / "openvino" / f"{fingerprint}-{'vnni' if has_vnni else 'avx2'}"
        self._has_vnni = has_vnni

    def ensure(self, insist: bool, progress: Progress) -> None:
        """Raises `NotConvertedError`. Without `insist`, a refusal is remembered and only Q8_0 is taken."""
        with writing_to(self.folder):
            self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            outcome = self._recorded()
            if not outcome or (insist and not outcome["converted"]):
                outcome = {**self._convert(insist, progress), "stamp": self._stamp()}
                write_text(self.folder / OUTCOME, json.dumps(outcome))
        if not outcome["converted"] or (outcome["reason"] and not insist):
            raise NotConvertedError(outcome["reason"], outcome["expected"])

    def _recorded(self) -> Json | None:
        try:
            outcome: Json = json.loads((self.folder / OUTCOME).read_bytes())
        except (OSError, ValueError):
            return None
        return outcome if outcome.get("stamp") == self._stamp() else None

    def _stamp(self) -> Json:
        """The sizes show a file that was deleted or cut short."""
        sizes = {file.name: file.stat().st_size for file in self.folder.glob("*") if file.name != OUTCOME}
        return {"format": FORMAT, "openvino": version("openvino"), "sizes": sizes}

    def _discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _convert(self, insist: bool, progress: Progress) -> Json:
        self._discard()
        label = "Converting for OpenVINO"
        progress(label, 0, None)
        settings = {"source": str(self.source), "folder": str(self.folder), "has_vnni": self._has_vnni}
        try:
            with closing(
                Child("specloom.models.engines.openvino.export", settings | {"insist": insist})
            ) as child:
                for message in child.messages():
                    if "converted" in message:
                        break
                    progress(label, message["done"], message["total"])
            return {**message, "expected": True}
        except ChildFailedError as error:
            self._discard()
            return {"converted": False, "reason": str(error), "expected": False}
