"""LLM.load_weights, sleep and wake_up."""

import json
import shutil
import subprocess

import pytest

from llm_support import (
    MODELS,
    TINY,
    answers,
    check_equals_transformers,
    check_same,
    copy_model,
    edit_tensor,
    load,
    trained_further,
)

DRAFTS = {"speculative_config": {"model": str(TINY), "back_off": False}}


@pytest.mark.parametrize("settings", [{}, DRAFTS], ids=["plain", "drafts"])
def test_new_weights_answer_as_a_fresh_model_does(device, settings, tmp_path):
    later = trained_further(tmp_path / "later")
    expected = answers(load(later, device))
    llm = load(TINY, device, **settings)
    assert answers(llm)[0] != expected[0]  # this also fills the prefix cache
    llm.load_weights(later)
    check_same(answers(llm), expected)

    llm.sleep()
    shutil.rmtree(later)
    with pytest.raises(RuntimeError, match="asleep"):
        llm.generate("It")
    llm.wake_up()
    check_same(answers(llm), expected)

    llm.sleep(level=2)
    llm.wake_up()
    with pytest.raises(RuntimeError, match="no weights"):
        llm.generate("It")
    llm.sleep()
    llm.load_weights(TINY)
    check_equals_transformers(llm)


@pytest.mark.parametrize(
    ("model", "settings"),
    [(TINY, {}), (TINY, {"quantization": "fp8"}), (TINY, {"reproducible": True}), (MODELS / "qwen3_moe", {})],
    ids=["plain", "fp8", "reproducible", "experts"],
)
def test_random_weights_are_replaced_and_outlast_sleep(device, model, settings):
    if device == "cuda":  # float32 would bypass the tuned kernels
        settings = settings | {"dtype": "bfloat16"}
    expected = answers(load(model, device, **settings), model)
    llm = load(model, device, load_format="dummy", **settings)
    llm.load_weights(model)
    assert answers(llm, model) == expected
    llm.sleep()
    llm.wake_up()
    assert answers(llm, model) == expected


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("granite", {"num_hidden_layers": 1}, "layers differ"),
        ("granite", {"intermediate_size": 64}, "mlp"),
        ("granite", {"rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}}, "another"),
        ("granite", {"rms_norm_eps": 0.001}, "epsilon"),
        ("granite", {"attention_multiplier": 0.3}, "scale=0.3"),
        ("qwen3_moe", {"norm_topk_prob": False}, "renormalize"),
        ("qwen3_moe", {"num_experts_per_tok": 2}, "cannot replace"),
        ("mixtral", {"hidden_act": "gelu"}, "gelu"),
    ],
)
def test_another_architecture_is_refused_and_the_old_weights_stay(name, config, message, tmp_path):
    model = MODELS / name
    llm = load(model, enable_prefix_caching=False)
    before = answers(llm, model)
    with pytest.raises(ValueError, match=message):
        llm.load_weights(copy_model(model, tmp_path / "other", **config))
    assert answers(llm, model) == before


def test_a_config_in_another_spelling_is_the_same_architecture(tmp_path):
    other = copy_model(TINY, tmp_path / "other", rope_parameters=None, rope_theta=10000, use_cache=False)
    (other / "tokenizer.json").unlink()  # as trainers often leave it out
    llm = load(trained_further(tmp_path / "later"))
    llm.load_weights(other)
    check_equals_transformers(llm)


def test_bad_files_leave_the_old_weights(tmp_path):
    cut, renumbered = (trained_further(tmp_path / name) for name in ("cut", "renumbered"))
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:-1000])
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (renumbered / "tokenizer.json").write_text(json.dumps(tokenizer))
    llm = load()
    for path, message in (cut, "model.safetensors"), (renumbered, "tokenizer"), (tmp_path / "none", "none"):
        with pytest.raises(ValueError, match=message):
            llm.load_weights(path)
    check_equals_transformers(llm)


def test_after_a_failure_part_way_the_model_refuses_to_run(tmp_path):
    huge = copy_model(TINY, tmp_path / "huge")
    edit_tensor(huge, "model.layers.2.mlp.up_proj.weight", lambda data: b"\x00\x70" + data[2:])
    llm = load(dtype="float16")
    before = answers(llm)
    with pytest.raises(ValueError, match="float16"):
        llm.load_weights(huge)
    llm.sleep()
    llm.wake_up()
    with pytest.raises(RuntimeError, match="failed part-way"):
        llm.generate("It")
    llm.load_weights(TINY)
    assert answers(llm) == before


def used_mib():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split()))


def test_sleep_gives_the_gpus_memory_back_and_waking_may_be_tried_again(gpu):
    # Each model takes 60% of the memory, so only one can be awake.
    model = {"model": TINY, "device": gpu, "dtype": "bfloat16", "max_num_seqs": 8, "max_model_len": 512}
    total = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    )
    cache_mib = int(total.split()[0]) * 6 // 10
    pages_per_mib = 32  # 4 layers of keys and values, 16 tokens, 128 elements of 2 bytes
    first = load(**model, num_gpu_blocks_override=cache_mib * pages_per_mib)
    expected, awake = answers(first), used_mib()
    first.sleep()
    assert used_mib() <= awake - cache_mib

    with load(**model, num_gpu_blocks_override=cache_mib * pages_per_mib) as second:
        with pytest.raises(ValueError, match="out of memory"):
            first.wake_up()
        assert answers(second) == expected
    first.wake_up()
    assert answers(first) == expected
