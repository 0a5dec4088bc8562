#!/usr/bin/env python3
"""Writes a Hugging Face folder with a published model's shape and random bf16 weights.

It has no tokenizer, so prompts are token ids.
"""

import argparse
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from random_weights import fill_sharp

Json = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


def llama3_config(hidden: int, mlp: int, layers: int, rotary_factor: float, tied: bool) -> Json:
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "bfloat16",
        "vocab_size": 128256,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": hidden // 32,
        "hidden_act": "silu",
        "attention_bias": False,
        "mlp_bias": False,
        "rms_norm_eps": 1e-5,
        "initializer_range": 0.02,
        "max_position_embeddings": 131072,
        "rope_theta": 500000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": rotary_factor,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
        "tie_word_embeddings": tied,
        "bos_token_id": 128000,
        "eos_token_id": 128001,
    }


CONFIGS = {
    "llama-3.1-8b": llama3_config(hidden=4096, mlp=14336, layers=32, rotary_factor=8.0, tied=False),
    "llama-3.2-1b": llama3_config(hidden=2048, mlp=8192, layers=16, rotary_factor=32.0, tied=True),
}


def plan_files(config: Json) -> dict[str, Shapes]:
    """A file for each layer, so that threads can write them side by side."""
    hidden, mlp, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    query, key = (
        config[heads] * config["head_dim"] for heads in ("num_attention_heads", "num_key_value_heads")
    )
    layer: Shapes = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (query, hidden),
        "self_attn.k_proj": (key, hidden),
        "self_attn.v_proj": (key, hidden),
        "self_attn.o_proj": (hidden, query),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (mlp, hidden),
        "mlp.up_proj": (mlp, hidden),
        "mlp.down_proj": (hidden, mlp),
    }
    files: list[Shapes] = [
        {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    ]
    if not config["tie_word_embeddings"]:
        files.append({"lm_head.weight": (vocabulary, hidden)})
    for index in range(config["num_hidden_layers"]):
        files.append({f"model.layers.{index}.{name}.weight": shape for name, shape in layer.items()})
    return {f"model-{number:05}-of-{len(files):05}.safetensors": file for number, file in enumerate(files, 1)}


def write_file(path: Path, shapes: Shapes, seed: int, sharp: bool) -> None:
    generator = torch.Generator("cuda" if torch.cuda.is_available() else "cpu").manual_seed(seed)
    tensors = {}
    for name, shape in shapes.items():
        weight = torch.empty(shape, dtype=torch.bfloat16, device=generator.device)
        if sharp:
            fill_sharp(name, weight, generator)
        elif weight.ndim == 1:
            weight.fill_(1)
        else:
            weight.normal_(std=0.02, generator=generator)
        tensors[name] = weight.cpu()
    save_file(tensors, path, metadata={"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=CONFIGS, required=True)
    parser.add_argument("--output", type=Path, required=True, help="a new folder")
    parser.add_argument("--layers", type=int, help="instead of the published number")
    parser.add_argument("--sharp", action="store_true", help="sharp attention and uneven norm weights")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists already")

    config = CONFIGS[arguments.shape]
    if arguments.layers is not None:
        if arguments.layers < 1:
            parser.error("--layers must be at least 1")
        config = {**config, "num_hidden_layers": arguments.layers}
    files = plan_files(config)
    arguments.output.mkdir(parents=True)
    with ThreadPoolExecutor(max_workers=8) as pool:
        writes = [
            pool.submit(write_file, arguments.output / name, shapes, seed, arguments.sharp)
            for seed, (name, shapes) in enumerate(files.items())
        ]
        for write in writes:
            write.result()

    weights = sum(math.prod(shape) for shapes in files.values() for shape in shapes.values())
    index = {
        "metadata": {"total_size": 2 * weights},
        "weight_map": {tensor: name for name, shapes in files.items() for tensor in shapes},
    }
    (arguments.output / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    (arguments.output / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    print(f"{arguments.output}: {weights:,} weights in {len(files)} files")


if __name__ == "__main__":
    main()
