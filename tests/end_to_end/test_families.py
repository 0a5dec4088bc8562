"""The families beside Llama and GPT-2, as whole jobs on the CPU. The engine's tests have more layouts."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import MODELS, check_equals_transformers, complete, convert, read_expected, read_profiles, run
from test_plan import chosen, plan, sizes_in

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


def test_longrope_goes_by_the_prompt_and_max_tokens_in_any_company():
    """The original length is 40, and the prompt fills two pages that the prefix cache could share."""
    (case,) = [case for case in cases_of("phi3_longrope") if len(case["prompt"]) == 33]
    request = {"prompt": case["prompt"], "temperature": 0, "ignore_eos": True, "logprobs": 0}
    requests = [request | {"max_tokens": count} for count in (1, 7, 8, 12, 7)]
    choices = complete(MODELS / "phi3_longrope", requests)
    short, full, over, long, again = (choice["logprobs"]["token_logprobs"][0] for choice in choices)
    assert [over, long] == pytest.approx([case["greedy_logprobs"][0]] * 2, abs=1e-3)
    assert [full, again] == pytest.approx([short] * 2, abs=1e-3)
    assert abs(short - long) > 0.01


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
    assert re.search(r"(%\d+) \S+ \S+ = soft_cap.*\n.* = steer\(\1\)", Path("graph.txt").read_text())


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
        ({"model_type": "bloom", "n_embed": 14336, "n_head": 112, "n_layer": 70}, 176247271424),
    ],
)
def test_plan_gives_the_weights_of_a_full_size_model(config, parameters):
    Path("config.json").write_text(json.dumps(config))
    output = plan(["--model", "config.json", "--load-format", "dummy"], 1, 500).stdout
    assert sizes_in(chosen(output))[0] == pytest.approx(2 * parameters, abs=0.005 * 2**30)
