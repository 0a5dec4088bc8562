"""The families beside Llama and GPT-2, as whole jobs on the CPU. The engine's tests have more layouts."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    MODELS,
    check_equals_transformers,
    complete,
    convert,
    from_lines,
    only_error,
    read_expected,
    read_profiles,
    run,
    run_job,
)
from models.test_plan import chosen, plan, sizes_in

FAMILIES = [
    "mistral",
    "qwen2",
    "qwen3",
    "mixtral",
    "qwen3_moe",
    "qwen3_moe_stacked",
    "gemma2",
    "gemma3",
    "gemma3_multimodal",
    "phi3",
    "phi3_longrope",
    "bloom",
    "gpt_neox",
    "gpt_neox_sequential",
    "olmo2",
    "olmo3",
    "granite",
    "smollm3",
]
each_family = pytest.mark.parametrize("family", FAMILIES)


def cases_of(family):
    return read_expected(MODELS / family / "expected.json")["cases"]


def read_safetensors(folder):
    """The header's entries and the data. The library's NumPy side has no bfloat16."""
    raw = Path(folder, "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(raw[:8], "little")
    return {name: entry for name, entry in json.loads(raw[8:end]).items() if name != "__metadata__"}, raw[
        end:
    ]


def write_variant(family, entries, data, **changes):
    Path("variant").mkdir()
    config = read_expected(MODELS / family / "config.json")
    Path("variant/config.json").write_text(json.dumps(config | changes))
    header = json.dumps(entries).encode()
    Path("variant/model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    return "variant"


@each_family
def test_a_checkpoint_of_two_shards_on_three_ranks(family):
    convert(MODELS / family, "checkpoint", "--shards", 2)
    check_equals_transformers("checkpoint", cases_of(family), ranks=3)


def test_the_other_naming_of_multimodal_gemma3():
    entries, data = read_safetensors(MODELS / "gemma3_multimodal")
    renamed = {
        "model." + name.replace("language_model.model.", "language_model."): entries[name] for name in entries
    }
    assert "model.language_model.norm.weight" in renamed
    check_equals_transformers(
        write_variant("gemma3_multimodal", renamed, data), cases_of("gemma3_multimodal")
    )


def test_a_stored_head_counts_even_if_the_config_ties_it():
    model = write_variant("qwen3", *read_safetensors(MODELS / "qwen3"), tie_word_embeddings=True)
    check_equals_transformers(model, cases_of("qwen3"))


def test_max_tokens_changes_no_token_of_longrope():
    """The continuation passes the original length, and the prefix cache could share two pages."""
    case = read_expected(MODELS / "phi3_longrope/expected.json")["crossing"]
    request = {"prompt": case["prompt"], "temperature": 0, "ignore_eos": True, "logprobs": 0}
    requests = [request | {"max_tokens": count} for count in (1, 6, 7, None, 5)]
    for choice in complete(MODELS / "phi3_longrope", requests):
        scores = choice["logprobs"]["token_logprobs"][:12]
        assert scores == pytest.approx(case["greedy_logprobs"][: len(scores)], abs=1e-3)


def test_tensors_that_the_config_has_no_place_for_are_named():
    entries, data = read_safetensors(MODELS / "qwen2")
    model = write_variant("qwen2", entries, data, model_type="mistral", architectures=["MistralForCausalLM"])
    notes = run_job(model, [{"prompt": [1], "max_tokens": 1}]).stderr
    assert re.search(
        r"not used: .*layers.0.self_attn.k_proj.bias.*q_proj.bias.*v_proj.bias.* and \d+ more", notes
    )


@pytest.mark.parametrize("family", ["gemma3_multimodal", "gpt2", "float8_tensor", "float8_block"])
def test_tensors_that_need_no_loading_are_not_named(family):
    assert "warning" not in run_job(MODELS / family, [{"prompt": [1], "max_tokens": 1}]).stderr


def test_the_buffers_of_an_old_pythia_checkpoint_are_not_named():
    entries, data = read_safetensors(MODELS / "gpt_neox")
    buffers = [
        ("bias", "BOOL", [1, 1, 4, 4], 16),
        ("masked_bias", "F16", [], 2),
        ("rotary_emb.inv_freq", "F16", [3], 6),
    ]
    for name, dtype, shape, size in buffers:
        entry = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + size]}
        entries[f"gpt_neox.layers.0.attention.{name}"] = entry
        data += bytes(size)
    model = write_variant("gpt_neox", entries, data)
    convert(model, "checkpoint")
    for form in (model, "checkpoint"):
        assert "warning" not in run_job(form, [{"prompt": [1], "max_tokens": 1}]).stderr


@pytest.mark.parametrize("beside_base", [True, False])
def test_an_adapter_is_refused_with_the_remedy(beside_base):
    shutil.copytree(MODELS / "qwen3", "model") if beside_base else Path("model").mkdir()
    Path("model/adapter_config.json").write_text('{"peft_type": "LORA"}')
    for command in [["--prompt", "a"], ["convert", "-o", "converted"]]:
        message = only_error(run(*command, "--model", "model", status=2).stderr)
        assert "adapter_config.json" in message
        assert "merge_and_unload" in message


def test_a_model_with_only_a_sentencepiece_file_gets_the_remedy():
    shutil.copytree(MODELS / "qwen3", "model")
    Path("model/tokenizer.model").write_bytes(b"\n")
    (result,) = from_lines(run_job("model", [{"prompt": "text"}], status=3).stdout)
    assert re.search("tokenizer.model.*save_pretrained", result["error"]["message"])


def test_plan_sizes_a_model_by_its_hf_quant_config():
    Path("model").mkdir()
    Path("model/config.json").write_text('{"model_type": "llama"}')
    command = ["plan", "--model", "model", "--load-format", "dummy", "--gpus", 1, "--gpu-memory", 80]
    flagged = run(*command, "--quantization", "fp8").stdout
    Path("model/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    assert re.findall(r"[\d.]+ GiB", run(*command).stdout) == re.findall(r"[\d.]+ GiB", flagged) != []
    Path("model/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert "NVFP4" in only_error(run(*command, status=2).stderr)


@each_family
def test_dummy_weights_have_the_bytes_and_operations_of_the_real_ones(family):
    Path("dummy").mkdir()
    shutil.copy(MODELS / family / "config.json", "dummy")
    bench = [
        "bench",
        "--device",
        "cpu",
        "--input-len",
        50,
        "--output-len",
        4,
        "--num-prompts",
        2,
        "--profile",
    ]
    real = run(*bench, "--model", MODELS / family)
    dummy = run(*bench, "--model", "dummy", "--load-format", "dummy")
    assert json.loads(dummy.stdout)["decode_step_bytes"] == json.loads(real.stdout)["decode_step_bytes"]
    launches = [
        [(line["op"], line["launches"]) for line in read_profiles(each.stderr)["decode"]]
        for each in (real, dummy)
    ]
    assert sorted(launches[0]) == sorted(launches[1])


def test_a_step_reads_each_weight_once_and_a_window_of_the_cache():
    sizes = ["--input-len", 40, "--output-len", 8, "--num-prompts", 2]
    report = json.loads(run("bench", "--model", MODELS / "gemma3", "--device", "cpu", *sizes).stdout)
    # 3 layers, 48 wide, with 6 + 2 heads of 16. The MLP of 60 and the 131 tokens are padded.
    matrices = 48 * (3 * (2 * 16 * 8 + 3 * 64) + 136 + 2)
    norms = 3 * (4 * 48 + 2 * 16) + 48
    # The seven decode steps attend to 41 to 47 tokens in one layer, and to 20 in two.
    cache = 2 * (44 + 2 * 20) * 2 * 2 * 16
    assert report["decode_step_bytes"] == 2 * matrices + 4 * (norms + cache)


def test_one_token_reads_only_its_own_experts():
    sizes = ["--input-len", 30, "--output-len", 4]
    report = json.loads(run("bench", "--model", MODELS / "mixtral", "--device", "cpu", *sizes).stdout)
    # 2 layers, with 2 experts of 28 and a router of 5, which are padded like the 131 tokens.
    matrices = 48 * (2 * (2 * 16 * 8 + 2 * 3 * 32 + 8) + 136 + 1)
    assert report["decode_step_bytes"] == 2 * matrices + 4 * (5 * 48 + 2 * 24 * 2 * 2 * 16)


def test_one_rank_of_gemma2_still_caps_its_logits():
    sizes = ["--input-len", 4, "--output-len", 2, "--num-prompts", 1, "--one-rank-of", 3]
    run("bench", "--model", MODELS / "gemma2", "--device", "cpu", *sizes, "--dump-graph", "graph.txt")
    assert re.search(
        r"(%\d+) \S+ \S+ = soft_cap.*\nsection.*\n.* = process_logits\(\1,", Path("graph.txt").read_text()
    )


# transformers' counts of parameters, for its default configs and for BLOOM-176B.
@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        ({"model_type": "mistral"}, 7241732096),
        ({"model_type": "qwen2"}, 12049846272),
        ({"model_type": "qwen3"}, 12049461248),
        ({"model_type": "mixtral"}, 46702792704),
        ({"model_type": "qwen3_moe"}, 15350731776),
        ({"model_type": "gemma2"}, 2614341888),
        ({"model_type": "gemma3"}, 2628658432),
        ({"model_type": "phi3"}, 3821079552),
        ({"model_type": "gpt_neox"}, 20554567680),
        ({"model_type": "olmo2"}, 6888624128),
        ({"model_type": "olmo3"}, 6888624128),
        ({"model_type": "granite"}, 6738415616),
        ({"model_type": "smollm3"}, 3075098624),
        ({"model_type": "bloom", "n_embed": 14336, "n_head": 112, "n_layer": 70}, 176247271424),
    ],
)
def test_plan_gives_the_weights_of_a_full_size_model(config, parameters):
    Path("config.json").write_text(json.dumps(config))
    output = plan(["--model", "config.json", "--load-format", "dummy"], 1, 500).stdout
    assert sizes_in(chosen(output))[0] == pytest.approx(2 * parameters, abs=0.005 * 2**30)
