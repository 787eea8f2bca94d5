"""Which engine runs a GGUF file on this machine, and why."""

import hashlib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError, ModelRefusedError
from specloom.core.ports import Progress
from specloom.models.engines import hardware
from specloom.models.engines.engine import Engine, EngineSettings
from specloom.models.engines.llama_cpp.engine import LlamaCppEngine
from specloom.models.engines.openvino.conversion import Conversion, NotConvertedError
from specloom.models.engines.openvino.engine import OpenVinoEngine
from specloom.system.settings import EngineName

# How each engine is named in `ModelInfo.server`, and so in stored runs and in the keys of the reply cache.
SERVERS: dict[EngineName, str] = {"llama.cpp": "embedded", "openvino": "openvino"}


@dataclass(frozen=True)
class Selection:
    engine: Engine
    name: EngineName
    fingerprint: str
    reason: str
    # OpenVINO should have run the file, and failed to.
    is_fallback: bool = False

    def __str__(self) -> str:
        return f"{self.name}, since {self.reason}"

    @property
    def server(self) -> str:
        return f"{SERVERS[self.name]}:{self.fingerprint}"

    @property
    def warning(self) -> str:
        retry = advice(" {engine} tries again.", engine="openvino")
        return f"llama.cpp ran the model, since {self.reason}." + retry if self.is_fallback else ""


def is_llama_cpp(server: str) -> bool:
    return server.partition(":")[0] == SERVERS["llama.cpp"]


def select_engine(
    wanted: EngineName, path: Path, settings: EngineSettings, store: Path, progress: Progress
) -> Selection:
    fingerprint, cpu = _fingerprint(path), hardware.this_cpu()

    def llama_cpp(reason: str, is_fallback: bool = False) -> Selection:
        return Selection(LlamaCppEngine(path, settings), "llama.cpp", fingerprint, reason, is_fallback)

    if wanted == "llama.cpp":
        return llama_cpp("it was asked for")
    if wanted == "auto" and (reason := _against_openvino(cpu)):
        return llama_cpp(reason)
    if not find_spec("openvino"):
        raise ModelRefusedError(
            "OpenVINO is not installed. Run `pip install openvino`,"
            + advice(" or use {engine}.", engine="llama.cpp")
        )
    conversion = Conversion(path, fingerprint, cpu.has_vnni, store)
    try:
        conversion.ensure(insist=wanted == "openvino", progress=progress)
    except NotConvertedError as error:
        if wanted == "openvino":
            raise ModelRefusedError(
                f"OpenVINO can't run {path}: {error}." + advice(" Use {engine}.", engine="llama.cpp")
            ) from error
        if error.is_expected:
            return llama_cpp(str(error))
        return llama_cpp(f"OpenVINO can't load it: {error}", is_fallback=True)
    reason = "it was asked for" if wanted == "openvino" else f"it is the faster one with {cpu.instructions}"
    return Selection(OpenVinoEngine(conversion, settings), "openvino", fingerprint, reason)


def _against_openvino(cpu: hardware.Cpu) -> str:
    if cpu.flags is None:
        return "OpenVINO is faster only on x86-64 Linux"
    if not find_spec("openvino"):
        return "OpenVINO is not installed"
    return f"it can use the GPU ({gpu})" if (gpu := hardware.llama_cpp_gpu()) else ""


def _fingerprint(path: Path) -> str:
    """Tells files apart without reading gigabytes: the size and sixteen samples of the weights."""
    try:
        size = path.stat().st_size
        fingerprint = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{path} is not a GGUF file. Download it again, or name another model.")
            for part in range(16):
                file.seek(size * part // 16)
                fingerprint.update(file.read(1 << 16))
    except OSError as error:
        raise InputError(f"Can't read the model {path}: {error.strerror}. Check the path.") from error
    return fingerprint.hexdigest()[:16]
