"""Files that other tools have already downloaded into the Hugging Face cache, which is only read."""

from pathlib import Path


def file_with_hash(repo: str, content_hash: str | None) -> Path | None:
    """The cache names each file by its hash, so one from any revision will do."""
    blob = _folder(repo) / "blobs" / (content_hash or "")
    return blob if blob.is_file() else None


def latest_with_weights(repo: str) -> Path | None:
    weights = [
        each for kind in ("gguf", "safetensors") for each in _folder(repo).glob(f"snapshots/*/*.{kind}")
    ]
    return max(
        (each.parent for each in weights if each.exists()),
        key=lambda each: each.stat().st_mtime,
        default=None,
    )


def _folder(repo: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
