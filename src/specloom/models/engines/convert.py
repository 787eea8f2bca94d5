"""A model in safetensors as a Q8_0 GGUF file, holding one tensor in memory at a time."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.models.engines.architectures import ARCHITECTURES
from specloom.models.engines.word_splits import name_of_split

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def check_convertible(folder: Path, name: str) -> None:
    """Needs only the small files, so a model is refused before its weights are downloaded."""
    if not (folder / "config.json").is_file():
        problem = "it has no config.json"
    elif (config := _read_json(folder / "config.json")).get("model_type") not in ARCHITECTURES:
        problem = f"its architecture is {config.get('model_type')}, not one of {', '.join(ARCHITECTURES)}"
    elif config.get("use_sliding_window"):
        problem = "its attention has a sliding window"
    elif _rope(config).get("rope_type", _rope(config).get("type", "default")) != "default":
        problem = "it scales its position encoding"
    elif not _rotates_as_its_family(config):
        problem = "it encodes positions in other layers than its architecture usually does"
    elif not (folder / "tokenizer.json").is_file() or not _pre_tokenizer(folder):
        problem = "its tokenizer is of a kind that specloom doesn't convert"
    else:
        return
    raise InputError(
        f"Can't convert {name}: {problem}."
        + advice(" Give {model} a GGUF file of it,")
        + f" or use hf/{name}."
    )


def convert(folder: Path, target: Path, progress: Callable[[int, int], None]) -> None:
    logging.getLogger("gguf").setLevel(logging.ERROR)
    config = _read_json(folder / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"])
    _describe_network(writer, config)
    _describe_tokenizer(writer, folder, config["vocab_size"])
    tensors = _list_tensors(folder, config)
    for _, _, name, shape in tensors:
        kind = Q8_0 if _quantised(shape) else gguf.GGMLQuantizationType.F32
        size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kind)))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (file, key, name, shape) in enumerate(tensors, 1):
            # Opened anew each time: the pages of a mapped file stay resident until it is closed.
            with safe_open(file, "numpy") as weights:
                values = _reorder(weights.get_tensor(key).astype(np.float32), name, config)
            writer.write_tensor_data(gguf.quantize(values, Q8_0) if _quantised(shape) else values)
            progress(done, len(tensors))
    finally:
        writer.close()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_parameters") or config.get("rope_scaling") or {}


def _rotates_as_its_family(config: dict[str, Any]) -> bool:
    family = ARCHITECTURES[config["model_type"]]
    # In spite of its name, this list holds 1 for each layer that does encode positions.
    listed = config.get("no_rope_layers") or []
    return all(bool(rotates) == family.rotates_in(layer) for layer, rotates in enumerate(listed))


def _pre_tokenizer(folder: Path) -> str | None:
    return name_of_split(_read_json(folder / "tokenizer.json").get("pre_tokenizer") or {})


def _quantised(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[1] % gguf.GGML_QUANT_SIZES[Q8_0][0] == 0


def _key_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _list_tensors(folder: Path, config: dict[str, Any]) -> list[tuple[Path, str, str, tuple[int, ...]]]:
    architecture = gguf.MODEL_ARCH[config["model_type"].upper()]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = []
    for file in sorted(folder.glob("*.safetensors")):
        with safe_open(file, "numpy") as weights:
            for key in weights.keys():  # noqa: SIM118  (not a dict)
                if name := names.get_name(key, try_suffixes=(".weight", ".bias")):
                    tensors.append((file, key, name, tuple(weights.get_slice(key).get_shape())))
    if not tensors:
        raise InputError(
            f"{folder} holds no safetensors weights." + advice(" Give {model} a GGUF file instead.")
        )
    return tensors


def _reorder(values: NDArray[np.float32], name: str, config: dict[str, Any]) -> NDArray[np.float32]:
    """Put the rows of queries and keys in the order that this architecture's GGUF files have them in."""
    heads = {"attn_q": config["num_attention_heads"], "attn_k": _key_heads(config)}.get(name.split(".")[-2])
    if heads is None or not ARCHITECTURES[config["model_type"]].pairs_neighbours:
        return values
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_heads(config))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope(config).get("rope_theta") or config.get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _read_json(folder / "tokenizer.json")
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    tokens = [entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(folder) or "")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    special = gguf.SpecialVocab(folder, load_merges=True)
    if _pre_tokenizer(folder) == "llama-bpe":
        # Unless the file says otherwise, llama.cpp starts these prompts with a token, as Llama 3 does.
        special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)
