#!/usr/bin/env python3
"""Makes the FP8 models of tests/fixtures/models with compressed-tensors, and scores them with transformers.

An expected.json holds {"cases": [{"prompt", "prompt_logprobs"}]}, computed in float32 from rounded weights
and activations. "rounding_error" is the mean distance of those from the log-probabilities of the unrounded
model. Qwen3's cases also have "with_float8_cache", where the keys and values are rounded too.
"""

import random
import shutil
from itertools import chain
from pathlib import Path
from unittest import mock

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationConfig,
    apply_quantization_config,
    preset_name_to_scheme,
)
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.qwen3 import modeling_qwen3

from fixture_configs import FIXTURES, SMALL, Json
from make_model_fixtures import MODELS, write_cases
from random_weights import fill_sharp
from reference_model import ReferenceModel

PROMPT_LENGTHS = [2, 3, 5, 8, 13, 21, 34, 55]
# Six heads of 64 and an MLP of 384 put the edges of two, four and five ranks' shards inside blocks.
IN_BLOCKS = SMALL | {"hidden_size": 128, "intermediate_size": 384, "head_dim": 64, "num_hidden_layers": 1}


def largest_magnitudes(weight: torch.Tensor, strategy: str) -> torch.Tensor:
    if strategy == "block":
        return torch.nn.functional.max_pool2d(weight.abs()[None], 128, ceil_mode=True)[0]
    return weight.abs().amax(1, keepdim=True) if strategy == "channel" else weight.abs().max()


def score(folder: Path, prompts: list[list[int]]) -> list[list[float]]:
    model = ReferenceModel(folder)
    return [[round(logprob, 6) for logprob in model.score(prompt).given] for prompt in prompts]


def score_with_float8_cache(folder: Path, prompts: list[list[int]]) -> list[list[float]]:
    attend = modeling_qwen3.eager_attention_forward

    def rounding(
        module: object, query: object, key: torch.Tensor, value: torch.Tensor, *more: object, **named: object
    ) -> object:
        return attend(
            module, query, *(each.to(torch.float8_e4m3fn).float() for each in (key, value)), *more, **named
        )

    with mock.patch.object(modeling_qwen3, "eager_attention_forward", rounding):
        return score(folder, prompts)


def write_model(name: str, model_type: str, config: Json, strategy: str) -> None:
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **config), dtype=torch.float32)
    torch.manual_seed(0)
    for weight_name, weight in model.named_parameters():
        fill_sharp(weight_name, weight.data)
        if strategy == "block" and "proj" in weight_name:  # so that no scale can stand in for another
            gains = torch.empty(-(-weight.shape[0] // 128), weight.shape[1] // 128).uniform_(0.5, 1.5)
            weight.data *= torch.kron(gains, torch.ones(128, 128))[: weight.shape[0]]
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder)
    chance = random.Random(0)
    prompts = [chance.choices(range(config["vocab_size"]), k=length) for length in PROMPT_LENGTHS]
    exact = score(folder, prompts)

    scheme = preset_name_to_scheme("FP8_BLOCK" if strategy == "block" else "FP8_DYNAMIC", ["Linear"])
    if strategy == "tensor":
        scheme.weights = preset_name_to_scheme("FP8", ["Linear"]).weights
    apply_quantization_config(
        model, QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    )
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            module.weight_scale.data.copy_(largest_magnitudes(module.weight.data, strategy) / 448)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(str(folder))

    rounded = score(folder, prompts)
    error = (torch.tensor([*chain(*rounded)]) - torch.tensor([*chain(*exact)])).abs().mean()
    cases = [{"prompt": prompt, "prompt_logprobs": own} for prompt, own in zip(prompts, rounded, strict=True)]
    if model_type == "qwen3":
        for case, own in zip(cases, score_with_float8_cache(folder, prompts), strict=True):
            case["with_float8_cache"] = own
    write_cases(folder / "expected.json", cases, rounding_error=round(float(error), 6))


def main() -> None:
    write_model("float8_channel", "qwen2", FIXTURES["qwen2"].config, "channel")
    write_model("float8_tensor", "phi3", SMALL, "tensor")
    write_model("float8_block", "qwen3", IN_BLOCKS, "block")


if __name__ == "__main__":
    main()
