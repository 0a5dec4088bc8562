"""--reproducible at Llama-8B's layer sizes, with NCCL's ranks on one GPU.

One rank tunes, and so may run cuBLASLt. Ranks that share a GPU run only our kernels.
"""

import json
import os
from pathlib import Path

import pytest

from gpu.test_gpu import SIZES, check_half_precision
from harness import TINY, accepted_drafts, choices_of, forced_drafts, read_expected
from jobs import OUTPUT
from model_shapes import CONFIGS
from reproducing import MixedJob, are_equal, mixed_requests

CONFIG = CONFIGS["llama-3.1-8b"] | {"num_hidden_layers": 2}
CONTEXT = 5120  # past two changes of the size of attention's segments

pytestmark = pytest.mark.usefixtures("one_gpu")


def mixed_job(folder, *flags, config=CONFIG):
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text(json.dumps(config))
    model = ["--model", folder / "model", "--load-format", "dummy", "--device", "cuda", "--share-gpu"]
    sizes = ["--max-model-len", CONTEXT, "--num-gpu-blocks-override", 4096, "--max-num-seqs", 64]
    return MixedJob(folder, [*model, *sizes, *flags], mixed_requests(config["vocab_size"], CONTEXT))


@pytest.fixture(scope="module")
def job(gpu_and_cuda_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproducible")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INFER_DIST_CACHE", str(folder / "tuning"))
        patch.setenv("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
        return mixed_job(folder, "--reproducible")


@pytest.mark.parametrize("ranks", [None, 3])
def test_gpu_answers_are_those_of_transformers(ranks):
    cases = read_expected(TINY / "expected.json")["cases"]
    check_half_precision(TINY, cases, "bfloat16", "--reproducible", "--share-gpu", *SIZES, ranks=ranks)


@pytest.mark.parametrize(
    ("ranks", "layout"), [(2, ["-tp", 2]), (3, ["-tp", 3]), (4, ["-tp", 4]), (4, ["-pp", 2, "-dp", 2])]
)
def test_gpu_any_layout(job, ranks, layout):
    job.check(*layout, ranks=ranks)


@pytest.mark.parametrize(("sequences", "tokens"), [(1, 2048), (5, 37), (64, 300)])
def test_gpu_any_batch_and_chunk_size(job, sequences, tokens):
    job.check("--max-num-seqs", sequences, "--max-num-batched-tokens", tokens)


def test_gpu_eager_without_prefix_cache_hits(job):
    assert "from the prefix cache" in job.log
    assert "CUDA Graphs" not in job.check("--enforce-eager", "--no-enable-prefix-caching")


def test_gpu_with_preemption(job):
    assert "preempted" in job.check("--num-gpu-blocks-override", CONTEXT // 16)


@pytest.mark.parametrize(("ranks", "layout"), [(None, []), (2, ["-tp", 2]), (2, ["-pp", 2])])
def test_gpu_with_drafts(job, ranks, layout):
    drafts = forced_drafts(model=str(job.expected.parent / "model"))
    assert accepted_drafts(job.check(*drafts, *layout, ranks=ranks)) > 100


def test_gpu_any_order_and_company(job):
    job.check_shuffled_and_thinned()


def test_gpu_scoring_gives_the_generated_logprobs(job):
    job.check_scoring_gives_the_generated_logprobs()


def test_gpu_kills_in_changing_layouts(job):
    job.check_killed_in_turn([(None, []), (2, ["-pp", 2]), (2, ["-tp", 2])])


def test_gpu_a_stop_within_samples(job):
    job.check_stopped_within_samples(ranks_of_rerun=None)


def test_gpu_in_fp8():
    narrow = mixed_job(Path.cwd(), "--reproducible", "--quantization", "fp8", "--kv-cache-dtype", "fp8")
    narrow.check("--max-num-seqs", 5, "--max-num-batched-tokens", 300)
    narrow.check("--overwrite", "-tp", 2, ranks=2)


@pytest.mark.parametrize("scales", [None, {}, {"weight_block_size": [128, 128]}])
def test_gpu_experts_with_drafts_in_16_bits_and_each_kind_of_fp8(scales):
    config = CONFIGS["qwen3-30b-a3b"] | {"num_hidden_layers": 2, "num_experts": 24, "vocab_size": 32000}
    config |= {"bos_token_id": 1, "eos_token_id": 2}
    flags = ["--reproducible"]
    if scales is not None:
        config["quantization_config"] = {"quant_method": "fp8", "activation_scheme": "dynamic", **scales}
        flags += ["--kv-cache-dtype", "fp8"]
    experts = mixed_job(Path.cwd(), *flags, config=config)
    drafts = forced_drafts(model=str(Path("model").resolve()))
    assert accepted_drafts(experts.check("--max-num-seqs", 5, "--max-num-batched-tokens", 300, *drafts)) > 100
    experts.check("--overwrite", "-tp", 3, ranks=3)


def test_gpu_without_the_flag_batch_and_layout_show():
    plain = mixed_job(Path.cwd())
    for ranks, flags in (None, ["--max-num-seqs", 1]), (2, []):
        plain.run("--overwrite", *flags, ranks=ranks)
        assert not are_equal(OUTPUT, plain.expected)
        assert choices_of(OUTPUT.read_text()) != choices_of(plain.expected.read_text())  # not only the date
