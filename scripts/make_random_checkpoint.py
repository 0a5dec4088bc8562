#!/usr/bin/env python3
"""Writes a Hugging Face folder with a published model's shape and random bf16 weights.

It has no tokenizer, so prompts are token ids.
"""

import argparse
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import save_file

from model_shapes import CONFIGS, Json
from random_weights import fill_sharp

Shapes = dict[str, tuple[int, ...]]


def plan_files(config: Json) -> dict[str, Shapes]:
    """Puts each layer's tensors in a file of their own, so that threads can write the files in parallel."""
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


def write_checkpoint(config: Json, output: Path, sharp: bool) -> None:
    files = plan_files(config)
    output.mkdir(parents=True)
    with ThreadPoolExecutor(max_workers=8) as pool:
        writes = [
            pool.submit(write_file, output / name, shapes, seed, sharp)
            for seed, (name, shapes) in enumerate(files.items())
        ]
        for write in writes:
            write.result()

    weights = sum(math.prod(shape) for shapes in files.values() for shape in shapes.values())
    index = {
        "metadata": {"total_size": 2 * weights},
        "weight_map": {tensor: name for name, shapes in files.items() for tensor in shapes},
    }
    (output / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    (output / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    print(f"{output}: {weights:,} weights in {len(files)} files")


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
    write_checkpoint(config, arguments.output, arguments.sharp)


if __name__ == "__main__":
    main()
