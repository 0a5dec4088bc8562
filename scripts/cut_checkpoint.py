#!/usr/bin/env python3
"""Cuts a Llama-family checkpoint down to its first layers and the first part of its vocabulary.

The result writes nonsense, but it is small and has a trained model's weights and outliers, which is what a
check of precision needs.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.torch import save_file

Json = dict[str, Any]


def cut_config(config: Json, layers: int, vocabulary: int) -> Json:
    if not (0 < layers <= config["num_hidden_layers"] and 0 < vocabulary <= config["vocab_size"]):
        raise SystemExit(
            f"the model has {config['num_hidden_layers']} layers and {config['vocab_size']} tokens"
        )
    cut = {**config, "num_hidden_layers": layers, "vocab_size": vocabulary}
    if "layer_types" in cut:
        cut["layer_types"] = cut["layer_types"][:layers]
    for key in ("bos_token_id", "eos_token_id", "pad_token_id"):
        ids = cut.get(key)
        if isinstance(ids, list):
            cut[key] = [token for token in ids if token < vocabulary] or None
        elif ids is not None and ids >= vocabulary:
            cut[key] = None
    return cut


def cut_tokenizer(tokenizer: Json, vocabulary: int) -> Json:
    """Keeps the first tokens. BPE numbers tokens in the order it learnt them, so they are self-contained."""
    model = tokenizer["model"]
    kept = {token: index for token, index in model["vocab"].items() if index < vocabulary}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    merges = [
        [left, right] for left, right in pairs if left in kept and right in kept and left + right in kept
    ]
    added = [token for token in tokenizer["added_tokens"] if token["id"] < vocabulary]
    cut = {**tokenizer, "model": {**model, "vocab": kept, "merges": merges}, "added_tokens": added}
    if added != tokenizer["added_tokens"]:
        # The post-processor might insert an added token that was cut.
        cut["post_processor"] = None
    return cut


def cut_weights(source: Path, output: Path, layers: int, vocabulary: int) -> None:
    tensors = {}
    for path in sorted(source.glob("model*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (it is not a dict)
                layer = re.search(r"\.layers\.(\d+)\.", name)
                if name.endswith(("embed_tokens.weight", "lm_head.weight")):
                    tensors[name] = file.get_slice(name)[:vocabulary]
                elif layer is None or int(layer[1]) < layers:
                    tensors[name] = file.get_tensor(name)
    if not tensors:
        raise SystemExit(f"{source} has no safetensors files")
    save_file(tensors, output / "model.safetensors", metadata={"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a Hugging Face folder or a hub name")
    parser.add_argument("--output", type=Path, required=True, help="a new folder")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--vocabulary", type=int, default=4096)
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists already")

    source = Path(arguments.model)
    if not source.is_dir():
        patterns = ["config.json", "tokenizer.json", "model*.safetensors"]
        source = Path(snapshot_download(arguments.model, allow_patterns=patterns))
    config = cut_config(
        json.loads((source / "config.json").read_bytes()), arguments.layers, arguments.vocabulary
    )
    arguments.output.mkdir(parents=True)
    cut_weights(source, arguments.output, arguments.layers, arguments.vocabulary)
    (arguments.output / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    if (source / "tokenizer.json").exists():
        tokenizer = cut_tokenizer(json.loads((source / "tokenizer.json").read_bytes()), arguments.vocabulary)
        (arguments.output / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")
    print(f"{arguments.output}: {sum(file.stat().st_size for file in arguments.output.iterdir()):,} bytes")


if __name__ == "__main__":
    main()
