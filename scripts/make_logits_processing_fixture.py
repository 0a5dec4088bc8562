#!/usr/bin/env python3
"""Writes tests/fixtures/logits_processing.json: what transformers generates from the example model under the
settings that change logits. Needs PyTorch and transformers."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

ROOT = Path(__file__).resolve().parents[1]
MODEL = ROOT / "examples/tiny-llama"
STOP_TEXT = ","


def generate(model: Any, request: dict[str, Any]) -> list[int]:
    bias = [[[int(token)], value] for token, value in request.get("logit_bias", {}).items()]
    output = model.generate(
        torch.tensor([request["prompt"]]),
        do_sample=False,
        max_new_tokens=request["max_tokens"],
        min_new_tokens=request.get("min_tokens", 0),
        repetition_penalty=request.get("repetition_penalty", 1.0),
        sequence_bias=bias or None,
        eos_token_id=[model.generation_config.eos_token_id, *request.get("stop_token_ids", [])],
    )
    return list(output[0, len(request["prompt"]) :].tolist())


def main() -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    plain = {"prompt": tokenizer.encode("She was not, however, so very"), "max_tokens": 24, "temperature": 0}
    first, second = generate(model, plain)[:2]
    stop = {"stop_token_ids": tokenizer.encode(STOP_TEXT, add_special_tokens=False)}
    bias = {"logit_bias": {str(first): -5.0, str(second): 4.0}}
    settings: list[dict[str, Any]] = [
        {},
        {"repetition_penalty": 1.6},
        {"repetition_penalty": 0.7},
        bias,
        bias | {"repetition_penalty": 1.6},
        stop,
        stop | {"min_tokens": 15},
    ]
    cases = [{"request": plain | own, "token_ids": generate(model, plain | own)} for own in settings]
    lines = ",\n".join(json.dumps(case) for case in cases)
    (ROOT / "tests/fixtures/logits_processing.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
