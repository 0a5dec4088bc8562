"""Pipeline stages and replicas under mpirun. The unit tests in mesh_test.cpp run every layout, as threads."""

import json
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import (
    MODELS,
    TINY,
    check_equals_transformers,
    check_prefix_cache,
    choices_of,
    greedy_request,
    only_error,
    read_expected,
    read_profiles,
    run,
    run_job,
    to_lines,
)
from watched_job import watched_job

CASES = read_expected(TINY / "expected.json")["cases"]


@pytest.mark.parametrize(
    ("model", "tensor", "stages", "replicas"),
    [
        (TINY, 1, 4, 1),
        (TINY, 1, 1, 3),
        (TINY, 2, 2, 2),
        (MODELS / "llama", 2, 3, 1),
        (MODELS / "gpt2", 1, 2, 2),
    ],
)
def test_a_layout_equals_transformers(model, tensor, stages, replicas):
    cases = read_expected(model / "expected.json")["cases"]
    flags = ["-tp", tensor, "-pp", stages, "-dp", replicas, "--max-num-batched-tokens", 48]
    check_equals_transformers(model, cases, *flags, ranks=tensor * stages * replicas)


def test_a_pipeline_uses_the_prefix_cache():
    check_prefix_cache(TINY, "-pp", 2, ranks=2)


def test_a_pipeline_gives_the_same_bytes_every_time():
    requests = [greedy_request(case) | {"logprobs": 20, "temperature": 1, "n": 3} for case in CASES]
    Path("requests.jsonl").write_text(to_lines(requests))
    job = ["--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "-pp", 3, "--max-num-seqs", 7]
    first, second = run(*job, ranks=3), run(*job, ranks=3)
    assert first.stdout == second.stdout
    assert len(choices_of(first.stdout)) == len(CASES)
    assert re.findall(r"layers (\d) to (\d)", first.stderr) == [("0", "0"), ("1", "2"), ("3", "3")]


def test_replicas_fill_one_file_and_stop_at_strings():
    requests = [greedy_request(case) | {"stop": ["e"], "n": 2} for case in CASES] * 20
    expected = choices_of(run_job(TINY, requests).stdout)
    assert {choices[0]["finish_reason"] for choices in expected} >= {"stop"}
    job = run_job(TINY, requests, "-tp", 1, "--max-num-seqs", 3, "-o", "results.jsonl", ranks=3)
    assert "layout: -tp 1 -pp 1 -dp 3" in job.stderr
    assert choices_of(Path("results.jsonl").read_text()) == expected


@pytest.mark.parametrize(("flags", "steps"), [(["-pp", 2], 13), (["-dp", 2], 14), (["-pp", 2, "-dp", 2], 26)])
def test_bench_counts_the_steps_of_all_replicas(flags, steps):
    """One prefill for each replica, and then six decode steps for each of its stages."""
    sizes = ["--input-len", 20, "--output-len", 7, "--num-prompts", 8, "--profile"]
    bench = run("bench", "--model", TINY, "--device", "cpu", *sizes, *flags, ranks=len(flags))
    report = json.loads(bench.stdout)
    assert report["steps"] == steps
    assert (report["decode_step_bytes"] is None) == ("-dp" in flags)
    assert ("send" in [line["op"] for line in read_profiles(bench.stderr)["decode"]]) == ("-pp" in flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-pp", 2], "--pipeline-parallel-size is 2, but the job has 3 ranks"),
        (["-pp", 3, "--model", MODELS / "gpt2"], "2 layers, too few for 3 pipeline stages"),
    ],
)
def test_a_layout_that_does_not_suit_is_refused(flags, cause):
    assert cause in only_error(run_job(TINY, [], *flags, ranks=3, status=2).stderr)


def test_a_model_that_does_not_fit_is_told_a_layout_that_would():
    sizes = {"hidden_size": 16384, "intermediate_size": 1 << 17, "num_hidden_layers": 128}  # 1.5 TiB
    sizes |= {"num_attention_heads": 8, "num_key_value_heads": 8}
    Path("config.json").write_text(json.dumps(json.loads((TINY / "config.json").read_text()) | sizes))
    flags = ["--load-format", "dummy", "--dtype", "bfloat16", "--max-num-batched-tokens", 8]
    error = only_error(run_job(".", [], *flags, status=2).stderr)
    advice = re.search(r"On (\d+) ranks .* it would fit with -tp (\d+) -pp (\d+) -dp 1\.$", error)
    assert int(advice[1]) == int(advice[2]) * int(advice[3]) > 1


@pytest.mark.parametrize("flag", ["-pp", "-dp"])
@pytest.mark.serial
def test_a_stopped_rank_ends_any_layout(flag):
    with watched_job(2, flag, 2) as job:
        job.wait_for_results()
        job.send(1, signal.SIGSTOP)
        (error,) = job.errors_once_ended(but=1)
    assert error.startswith(f"rank 1 on {socket.gethostname()} gave no sign of life")
