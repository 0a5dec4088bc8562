"""Every model fixture on a GPU, against float32 transformers."""

import pytest

from gpu.test_gpu import SIZES
from harness import MODELS, check_equals_transformers, complete, logprob_errors, read_expected
from models.test_families import FAMILIES, cases_of, each_family

pytestmark = pytest.mark.usefixtures("one_gpu")


@each_family
def test_gpu_family_in_float32(family):
    check_equals_transformers(MODELS / family, cases_of(family), "--dtype", "float32", *SIZES, device="cuda")


@pytest.mark.parametrize(
    "family", ["gemma2", "phi3_longrope", "bloom", "qwen3_moe", "gpt_neox", "olmo3", "granite"]
)
def test_gpu_family_on_two_ranks_in_two_stages(family):
    flags = ["-tp", 2, "-pp", 2, "--share-gpu", "--dtype", "float32", "--max-num-batched-tokens", 64, *SIZES]
    check_equals_transformers(MODELS / family, cases_of(family), *flags, device="cuda", ranks=4)


# Steps of one token take the kernels for decoding.
@pytest.mark.parametrize("step_tokens", [1, 512])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", ["llama", "llama_linear", "gpt2", *FAMILIES])
def test_gpu_family_within_twice_the_error_of_transformers(family, dtype, step_tokens):
    expected = read_expected(MODELS / family / "expected.json")
    scoring = {"echo": True, "logprobs": 0, "max_tokens": 0}
    requests = [{"prompt": case["prompt"] + case["greedy"]} | scoring for case in expected["cases"]]
    flags = ["--dtype", dtype, "--max-num-batched-tokens", step_tokens, "--num-gpu-blocks-override", 256]
    error = logprob_errors(
        expected["cases"], complete(MODELS / family, requests, *flags, device="cuda")
    ).mean()
    print(f"mean log-probability error {error:.1e}; transformers {expected['mean_errors'][dtype]:.1e}")
    assert error < 2 * expected["mean_errors"][dtype]
