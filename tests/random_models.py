"""Tiny GGUF models with random weights, laid out as each family's own files are."""

import json
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

WIDTH, HEADS, KEY_HEADS, HEAD_SIZE, INNER, LAYERS, WINDOW = 128, 4, 2, 32, 224, 2, 1024
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SYSTEM = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."
# Qwen2.5's format. Like that family's own template, it tests names that no caller defines.
QWEN_TEMPLATE = f"""\
{{%- if tools or messages[0].tool_calls %}}
    {{{{- raise_exception('no tools here') }}}}
{{%- elif messages[0]['role'] != 'system' %}}
    {{{{- '<|im_start|>system\\n{SYSTEM}<|im_end|>\\n' }}}}
{{%- endif %}}
{{%- for turn in messages %}}
    {{{{- '<|im_start|>' ~ turn.role ~ '\\n' ~ turn.content ~ '<|im_end|>\\n' }}}}
{{%- endfor %}}
{{%- if add_generation_prompt %}}
    {{{{- '<|im_start|>assistant\\n' }}}}
{{%- endif %}}
"""
# Like SmolLM3's and Qwen3's: it reasons unless told not to, asks for the date and marks the model's own turns.
REASONING_TEMPLATE = """\
{{- '<|im_start|>system\\n' ~ strftime_now('%d %B %Y') ~ '<|im_end|>\\n' }}
{%- for turn in messages %}
    {{- '<|im_start|>' ~ turn.role ~ '\\n' }}
    {%- if turn.role == 'assistant' %}
        {%- generation %}{{ turn.content }}{% endgeneration %}
    {%- else %}
        {{- turn.content }}
    {%- endif %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is defined and not enable_thinking %}
        {{- '<think>\\n\\n</think>\\n\\n' }}
    {%- endif %}
{%- endif %}
"""


@cache
def vocabulary():
    """Learnt with no splitting into words, so that a wrong splitting gives other tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=509, initial_alphabet=alphabet, show_progress=False)
    lines = [
        "def inc(x):\n    return x + 1\n\n",
        "It's 12345, isn't it?",
        "print(f(10, 200))\r\n",
        SYSTEM,
        "naïve 数",
    ]
    tokenizer.train_from_iterator(lines * 2, trainer)
    learnt = json.loads(tokenizer.to_str())["model"]
    return [*sorted(learnt["vocab"], key=learnt["vocab"].get), *SPECIAL], [
        " ".join(each) for each in learnt["merges"]
    ]


def random_model(
    path,
    architecture="qwen2",
    kind=gguf.GGMLQuantizationType.Q8_0,
    split=None,
    edit=None,
    template=QWEN_TEMPLATE,
):
    """`edit` may change the tensors, by name, before they are written."""
    tokens, merges = vocabulary()
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(WINDOW)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split or ("llama-bpe" if architecture == "llama" else "qwen2"))
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in SPECIAL else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_chat_template(template)
    tensors = _tensors(architecture, len(tokens))
    if edit:
        edit(tensors)
    for name, values in tensors.items():
        stored_as = kind if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(values.astype(np.float32), stored_as), raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def _tensors(architecture, token_count):
    random = np.random.default_rng(0)

    def matrix(rows, columns):
        return random.normal(0, columns**-0.5, (rows, columns))

    def gain(size):
        return random.uniform(0.5, 2, size)

    tensors = {"token_embd.weight": matrix(token_count, WIDTH), "output_norm.weight": gain(WIDTH)}
    if architecture == "llama":
        tensors["rope_freqs.weight"] = random.uniform(1, 8, HEAD_SIZE // 2)
    else:
        tensors["output.weight"] = matrix(token_count, WIDTH)
    # As with a trained model, a reply is whole characters and doesn't end at once.
    unlikely = [not each.isascii() or each in SPECIAL for each in vocabulary()[0]]
    tensors.get("output.weight", tensors["token_embd.weight"])[unlikely] *= 0.1
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        for name, heads in (("attn_q", HEADS), ("attn_k", KEY_HEADS), ("attn_v", KEY_HEADS)):
            tensors[f"{block}{name}.weight"] = matrix(heads * HEAD_SIZE, WIDTH)
            if architecture == "qwen2":
                tensors[f"{block}{name}.bias"] = random.normal(0, 0.5, heads * HEAD_SIZE)
            if architecture == "qwen3" and name != "attn_v":
                tensors[f"{block}{name}_norm.weight"] = gain(HEAD_SIZE)
        tensors |= {
            f"{block}attn_norm.weight": gain(WIDTH),
            f"{block}attn_output.weight": matrix(WIDTH, HEADS * HEAD_SIZE),
            f"{block}ffn_norm.weight": gain(WIDTH),
            f"{block}ffn_gate.weight": matrix(INNER, WIDTH),
            f"{block}ffn_up.weight": matrix(INNER, WIDTH),
            f"{block}ffn_down.weight": matrix(WIDTH, INNER),
        }
    return tensors


def random_folder(path, architecture="qwen2", chat_template=QWEN_TEMPLATE, **sizes):
    """As transformers saves one. Its weights are large enough that a wrong conversion changes its replies."""
    import torch
    import transformers

    tokens, merges = vocabulary()
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={token: at for at, token in enumerate(tokens)},
        merges=[tuple(each.split(" ")) for each in merges],
        eos_token="<|im_end|>",
        extra_special_tokens=["<|im_start|>"],
        chat_template=chat_template,
    )
    tokenizer.save_pretrained(path)
    shape = {
        "hidden_size": 64,
        "intermediate_size": 64,
        # SmolLM3 encodes no position in every fourth.
        "num_hidden_layers": 4 if architecture == "smollm3" else LAYERS,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": WINDOW,
        "initializer_range": 0.1,
        "pad_token_id": None,
        "bos_token_id": None,
    }
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(tokens), eos_token_id=tokenizer.eos_token_id, **shape | sizes
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config)
    for name, weights in network.named_parameters():
        if name.endswith("bias"):
            weights.data.normal_(0, 0.5)
        elif name.endswith(("q_norm.weight", "k_norm.weight")):
            weights.data.uniform_(0.5, 2)
    network.save_pretrained(path)
    return Path(path)
