"""FP8 weights and caches, as whole jobs on the CPU. The engine's tests compare more layouts."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from harness import (
    MODELS,
    ROOT,
    choices_of,
    convert,
    only_error,
    read_expected,
    read_profiles,
    run,
    run_job,
    to_lines,
)
from models.test_checkpoints import read_safetensors as read_tensors
from models.test_checkpoints import read_shards
from models.test_families import read_safetensors, write_variant
from models.test_plan import chosen, plan, sizes_in

QUANTIZE = ["--quantization", "fp8"]
CACHE = ["--kv-cache-dtype", "fp8"]
REQUESTS = [{"prompt": list(range(3, 40)), "echo": True, "logprobs": 1, "max_tokens": 5, "ignore_eos": True}]


def answers(model, *flags, **settings):
    return choices_of(run_job(model, REQUESTS, *flags, **settings).stdout)


def refusal(model, *flags):
    return only_error(run_job(model, REQUESTS, *flags, status=2).stderr)


def widen(dtype, shape, data):
    if dtype == "float8_e4m3fn":
        bits = np.frombuffer(data, np.uint8).astype(int)
        exponent, fraction = bits >> 3 & 15, (bits & 7) / 8
        values = (-1) ** (bits >> 7) * (fraction + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 7)
    elif dtype == "bfloat16":
        values = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        values = np.frombuffer(data, dtype)
    return values.reshape(shape)


@pytest.mark.parametrize(
    ("family", "matrices", "inputs_axis"), [("llama", 21, -1), ("gpt2", 8, 0), ("qwen3_moe_stacked", 13, -1)]
)
def test_converting_rounds_each_output_and_equals_quantizing_at_load(family, matrices, inputs_axis):
    convert(MODELS / family, "checkpoint", *QUANTIZE, "--shards", 2)
    source, stored = read_tensors(MODELS / family), read_shards(Path("checkpoint"))
    rounded = [name for name in source if stored[name] != source[name]]
    assert len(rounded) == matrices
    assert stored.keys() - source.keys() == {f"{name}_scale" for name in rounded}
    for name in rounded:
        exact, scales = widen(*source[name]), widen(*stored[f"{name}_scale"])
        assert np.array_equal(scales, abs(exact).max(inputs_axis, keepdims=True) / np.float32(448))
        assert (
            abs(widen(*stored[name]) * scales - exact) <= np.maximum(abs(exact) / 16, scales / 1000)
        ).all()
    assert answers("checkpoint", ranks=3) == answers(MODELS / family, *QUANTIZE, ranks=3)


def test_the_fixture_of_an_fp8_checkpoint_stays_readable():
    expected = answers(MODELS / "qwen2", *QUANTIZE)
    assert expected != answers(MODELS / "qwen2")
    for flags in [], QUANTIZE:
        assert answers(ROOT / "tests/fixtures/checkpoint_v1_float8", *flags) == expected


def test_block_scales_in_either_naming_and_through_hdf5():
    entries, data = read_safetensors(MODELS / "float8_block")
    renamed = {name.replace("weight_scale", "weight_scale_inv"): entry for name, entry in entries.items()}
    config = {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
    }
    convert(write_variant("float8_block", renamed, data, quantization_config=config), "checkpoint", *QUANTIZE)
    assert read_shards(Path("checkpoint")) == read_tensors(Path("variant"))
    assert answers("checkpoint", ranks=2) == answers(MODELS / "float8_block", ranks=2)


@pytest.mark.parametrize(
    ("old", "new", "changes", "reason"),
    [
        ("up_proj.weight_scale", "other", {}, 'there is no "model.layers.0.mlp.up_proj.weight_scale"'),
        (
            "",
            "",
            {"quantization_config": {"quant_method": "fp8"}},
            "more scales for each output than config.json",
        ),
        ("", "", {"quantization_config": {"quant_method": "awq", "bits": 4}}, 'quant_method is "awq"'),
    ],
)
def test_what_is_wrong_with_a_quantized_model_is_named(old, new, changes, reason):
    entries, data = read_safetensors(MODELS / "float8_block")
    renamed = {name.replace(old, new): entry for name, entry in entries.items()}
    assert reason in refusal(write_variant("float8_block", renamed, data, **changes))


def test_other_formats_are_refused_by_name():
    assert "awq" in refusal(MODELS / "llama", "--quantization", "awq")
    assert "fp8_e5m2" in refusal(MODELS / "llama", "--kv-cache-dtype", "fp8_e5m2")


@pytest.mark.parametrize("flags", [QUANTIZE, CACHE])
def test_a_job_does_not_resume_in_another_precision(flags):
    Path("requests.jsonl").write_text(to_lines(REQUESTS))
    job = ["--model", MODELS / "llama", "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl"]
    run(*job, *flags)
    run(*job, *flags)
    assert "fp8" in only_error(run(*job, status=2).stderr)


def test_plan_counts_half_the_bytes_and_repeats_the_flags():
    Path("config.json").write_text(
        json.dumps(read_expected(MODELS / "llama/config.json") | {"intermediate_size": 100000})
    )
    model = ["--model", ".", "--load-format", "dummy", "--num-gpu-blocks-override", 100000]
    wide, narrow = plan(model, 1, 80).stdout, plan([*model, *QUANTIZE, *CACHE], 1, 80).stdout
    weights, _, cache = np.divide(sizes_in(chosen(narrow)), sizes_in(chosen(wide)))
    assert 0.5 < weights < 0.6
    assert cache == pytest.approx(0.5, rel=0.01)
    assert "--quantization=fp8 --kv-cache-dtype=fp8" in narrow


def test_dummy_weights_follow_a_quantized_config_and_are_profiled():
    sizes = ["--input-len", 20, "--output-len", 3, "--profile"]
    log = run(
        "bench", "--model", MODELS / "float8_block", "--load-format", "dummy", "--device", "cpu", *sizes
    ).stderr
    assert re.search("random weights. in float32, fp8 layers on", log)
    lines = {line["op"]: line for line in read_profiles(log)["decode"]}
    assert lines["scaled_linear 768x128"]["MB"] == 0.1
