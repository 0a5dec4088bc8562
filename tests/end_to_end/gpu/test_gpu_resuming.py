"""Stopping and resuming with steps in flight on a GPU."""

from harness import MODELS
from jobs import check_long_samples_go_on


def test_long_samples_go_on_with_the_same_draws(one_gpu):
    check_long_samples_go_on(["--model", MODELS / "llama", "--device", "cuda", "--dtype", "float32"], 400)
