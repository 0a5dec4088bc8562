"""Jobs whose prompts begin alike, on the CPU."""

import json
import sys

import pytest

from harness import MODELS, PROGRAM, ROOT, TINY, check_prefix_cache, finish, only_error, run, start

MODEL = ["--model", MODELS / "llama", "--device", "cpu"]
SIZES = ["--input-len", 60, "--shared-prefix-len", 50, "--output-len", 3, "--num-prompts", 5]


@pytest.mark.parametrize("ranks", [None, 2])
def test_cache_on_equals_cache_off_and_transformers(ranks):
    check_prefix_cache(TINY, ranks=ranks)


def test_short_steps_and_a_cache_that_holds_one_request():
    check_prefix_cache(MODELS / "llama", "--max-num-batched-tokens", 13, "--num-gpu-blocks-override", 11)


def test_bench_reports_the_cached_tokens():
    def cached(*flags):
        return json.loads(run("bench", *MODEL, *SIZES, *flags).stdout)["cached_tokens"]

    assert cached() == 4 * 48
    assert cached("--shared-prefix-len", 0) == 0
    assert cached("--no-enable-prefix-caching") == 0
    refused = run("bench", *MODEL, *SIZES, "--shared-prefix-len", 61, status=2)
    assert "--input-len is only 60" in only_error(refused.stderr)


def test_the_job_benchmark_reports_the_cached_tokens():
    script = [sys.executable, ROOT / "bench/job_throughput.py", "--program", PROGRAM, "--vocabulary", 200]
    with start([*script, *MODEL, *SIZES]) as process:
        assert json.loads(finish(process).stdout)["cached_tokens"] == 4 * 48
