"""Stages and replicas over NCCL, with all ranks on one GPU."""

import pytest

from engine.test_logits_processing import check_processed_as_transformers
from gpu.test_gpu import check_half_precision
from harness import TINY, check_equals_transformers, read_expected
from text.test_scoring import check_scores_equal_transformers

pytestmark = pytest.mark.usefixtures("one_gpu")

CASES = read_expected(TINY / "expected.json")["cases"]
FLAGS = ["--share-gpu", "--num-gpu-blocks-override", 256, "--max-num-seqs", 4, "--max-num-batched-tokens", 64]


@pytest.mark.parametrize("flag", ["-pp", "-dp"])
def test_gpu_tensor_groups_as_stages_and_as_replicas(flag):
    layout = ["-tp", 2, flag, 2]
    check_equals_transformers(TINY, CASES, *layout, "--dtype", "float32", *FLAGS, device="cuda", ranks=4)


@pytest.mark.parametrize("ranks", [None, 2])
def test_gpu_logits_processing(ranks):
    check_processed_as_transformers(*FLAGS, device="cuda", ranks=ranks)


@pytest.mark.parametrize("ranks", [None, 2])
def test_gpu_scoring(ranks):
    check_scores_equal_transformers(*FLAGS, device="cuda", ranks=ranks)


def test_gpu_stages_in_bfloat16():
    check_half_precision(TINY, CASES, "bfloat16", "-pp", 2, *FLAGS, ranks=2)
