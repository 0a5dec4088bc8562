"""Whole jobs on one GPU, against float32 transformers. `pytest -rP` shows the errors that were measured."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import (
    MODELS,
    TINY,
    check_equals_transformers,
    check_prefix_cache,
    choices_of,
    complete,
    convert,
    greedy_request,
    logprob_errors,
    only_error,
    read_expected,
    run,
    run_job,
    to_lines,
)

# A fixed cache, so that the tests also run on a GPU that is partly in use.
SIZES = ["--max-num-seqs", 16, "--num-gpu-blocks-override", 256]
# The mean error of a log-probability, in nats: twice that of transformers in the same type, on a CPU.
TOLERANCES = {"bfloat16": 2 * 0.0092, "float16": 2 * 0.0012}

pytestmark = pytest.mark.usefixtures("one_gpu")


@pytest.fixture(scope="module")
def cases():
    return read_expected(TINY / "expected.json")["cases"]


def check_half_precision(model, cases, dtype, *flags, **settings):
    """Prefill scores transformers' tokens. Decode is compared up to where a near tie sends it another way."""
    scoring = {"echo": True, "logprobs": 0, "max_tokens": 0}
    requests = [{"prompt": case["prompt"] + case["greedy"]} | scoring for case in cases]
    requests += [greedy_request(case) | {"logprobs": 0} for case in cases]
    choices = complete(model, requests, "--dtype", dtype, *SIZES, *flags, device="cuda", **settings)
    prefill, decode = logprob_errors(cases, choices[: len(cases)]), []
    for case, choice in zip(cases, choices[len(cases) :], strict=True):
        steps = len(os.path.commonprefix([case["greedy"], choice["token_ids"]])) + 1
        errors = np.subtract(choice["logprobs"]["token_logprobs"], case["greedy_logprobs"])
        decode.extend(abs(errors[:steps]))
    print(f"mean log-probability error: prefill {prefill.mean():.1e}, decode {np.mean(decode):.1e}")
    assert prefill.mean() < TOLERANCES[dtype]
    assert np.mean(decode) < TOLERANCES[dtype]
    assert len(decode) > sum(len(case["greedy"]) for case in cases) / 2


@pytest.mark.parametrize(
    "model", [TINY, MODELS / "llama", MODELS / "llama_linear", MODELS / "gpt2"], ids=lambda path: path.name
)
def test_gpu_in_float32(model):
    cases = read_expected(model / "expected.json")["cases"]
    check_equals_transformers(model, cases, "--dtype", "float32", *SIZES, device="cuda")


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_gpu_in_half_precision(dtype, cases):
    check_half_precision(TINY, cases, dtype)


@pytest.fixture(scope="module")
def why_no_cudnn():
    """Asked of the program, since the build and the machine both have a say."""
    job = ["--model", TINY, "--device", "cuda", "--attention-backend", "cudnn", "-i", "-"]
    # The cache is refused after the backend is opened, and before anything is loaded or compiled.
    sizes = ["--num-gpu-blocks-override", 1, "--max-model-len", 17]
    message = only_error(run(*job, *sizes, stdin="", status=2).stderr)
    return None if "holds 16 tokens" in message else message


@pytest.fixture
def cudnn(why_no_cudnn):
    if why_no_cudnn:
        pytest.skip(why_no_cudnn)
    return ["--attention-backend", "cudnn"]


@pytest.mark.parametrize("backend", ["native", "mma_sync"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_gpu_with_one_of_our_attention_backends(backend, dtype, cases):
    check_half_precision(TINY, cases, dtype, "--attention-backend", backend)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_gpu_with_cudnn(dtype, cases, cudnn):
    check_half_precision(TINY, cases, dtype, *cudnn)


def test_gpu_with_cudnn_in_chunks_and_without_graphs(cases, cudnn):
    check_half_precision(TINY, cases, "bfloat16", *cudnn, "--enforce-eager", "--max-num-batched-tokens", 24)


def test_gpu_with_cudnn_on_ranks_that_split_a_group_of_heads(cases, cudnn):
    check_half_precision(TINY, cases, "bfloat16", *cudnn, "--share-gpu", ranks=3)


def test_gpu_with_cudnn_refuses_float32_before_it_loads(cudnn):
    result = run_job(TINY, [], *cudnn, "--dtype", "float32", device="cuda", status=2)
    assert "cudnn attention backend has no float32" in only_error(result.stderr)
    assert "loaded" not in result.stderr


def test_gpu_shared_by_two_ranks(cases):
    """And the shutdown's order: ncclCommDestroy never returns while a graph that uses it lives."""
    convert(TINY, "checkpoint", "--shards", 3)
    check_half_precision("checkpoint", cases, "bfloat16", "--share-gpu", ranks=2)
    flags = ["--dtype", "float32", "--share-gpu", *SIZES]
    check_equals_transformers("checkpoint", cases, *flags, device="cuda", ranks=2)


def test_gpu_ranks_draw_as_one_does_in_a_window_or_without(cases):
    filters = [{}, {"top_p": 0.8}, {"top_k": 9, "top_p": 0.9}, {"min_p": 0.1}, {"top_k": 200, "top_p": 0.9}]
    common = {"prompt": cases[0]["prompt"], "temperature": 1.5, "max_tokens": 12, "return_token_ids": True}
    requests = [common | kept | {"seed": seed} for seed, kept in enumerate(filters)]

    def draw(**settings):
        flags = ["--dtype", "float32", "--share-gpu", "--nccl-symmetric-memory", *SIZES]
        job = run_job(TINY, requests, *flags, device="cuda", **settings)
        assert "warning" not in job.stderr
        return [choices[0]["token_ids"] for choices in choices_of(job.stdout)], job.stderr

    one, notes = draw()
    assert "does not use NCCL" in notes
    # Whether NCCL registers a window for ranks on one GPU depends on its version.
    two, notes = draw(ranks=2)
    assert two == one
    nccl = tuple(map(int, re.search(r"NCCL: (\d+)\.(\d+)\.(\d+)", run("--version").stdout).groups()))
    assert ("can read stale data" in notes) == ((2, 28, 3) <= nccl <= (2, 30, 4))
    refused, notes = draw(ranks=2, env={"NCCL_WIN_ENABLE": "0", "NCCL_LOCAL_REGISTER": "0"})
    assert refused == one
    assert notes.count("going on without --nccl-symmetric-memory") == 1


def test_gpu_named_by_its_uuid(cases):
    listing = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True)
    job = [TINY, [greedy_request(cases[0])], *SIZES]
    by_number = run_job(*job, device="cuda")
    (uuid,) = [uuid for uuid in listing.split() if f"({uuid[:12]})" in by_number.stderr]
    assert run_job(*job, device="cuda", env={"CUDA_VISIBLE_DEVICES": uuid}).stdout == by_number.stdout


def test_gpu_is_not_shared_unasked(cases):
    result = run_job(
        TINY, map(greedy_request, cases), "-o", "results.jsonl", device="cuda", ranks=2, status=2
    )
    assert "--share-gpu" in only_error(result.stderr)
    assert list(Path().iterdir()) == []


def test_gpu_too_small_for_the_model():
    sizes = {"hidden_size": 16384, "intermediate_size": 1 << 17, "num_hidden_layers": 200}  # over 2 TiB
    Path("config.json").write_text(json.dumps(json.loads((TINY / "config.json").read_text()) | sizes))
    result = run_job(".", [], "--load-format", "dummy", device="cuda", status=2)
    assert "does not fit in memory" in only_error(result.stderr)


def test_gpu_replay_equals_eager(cases):
    # From a file, since the pace of a pipe would decide which requests share a step.
    requests = [greedy_request(case) | {"logprobs": 2, "temperature": t} for case in cases for t in (0, 0.8)]
    Path("requests.jsonl").write_text(to_lines(requests))
    job = ["--model", TINY, "--device", "cuda", "-i", "requests.jsonl", *SIZES]
    replayed, eager = run(*job), run(*job, "--enforce-eager")
    assert "CUDA Graphs" in replayed.stderr
    assert "CUDA Graphs" not in eager.stderr
    assert replayed.stdout == eager.stdout


def test_gpu_with_the_prefix_cache(cases):
    check_prefix_cache(TINY, *SIZES, device="cuda")
    # The tuned kernels, on pages that several sequences of a step read.
    check_half_precision(TINY, [case for case in cases for _ in range(3)], "bfloat16")


def test_gpu_is_the_default_and_replays_every_decode_step():
    result = run("bench", "--model", TINY, "--input-len", 40, "--output-len", 20, "--num-prompts", 3)
    assert "in bfloat16" in result.stderr
    assert json.loads(result.stdout)["replayed_steps"] >= 19


def test_gpu_tuning_changes_no_byte_whatever_becomes_of_its_cache():
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 2, "vocab_size": 8000}
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(json.loads((TINY / "config.json").read_text()) | sizes))
    prompts = [[(7 * index + length) % 8000 for index in range(length)] for length in (150, 200, 190, 180)]
    Path("requests.jsonl").write_text(
        to_lines({"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 3} for prompt in prompts)
    )

    def results(cache):
        job = ["--model", "model", "--load-format", "dummy", "--device", "cuda", "-i", "requests.jsonl"]
        return run(*job, *SIZES, "--max-num-batched-tokens", 1024, env={"INFER_DIST_CACHE": cache}).stdout

    first = results("cache")
    assert len(choices_of(first)) == len(prompts)
    (file,) = Path("cache").iterdir()
    written = file.stat().st_mtime_ns
    assert results("cache") == first
    assert file.stat().st_mtime_ns == written
    for choice in ("0 -1 0", "1 13 -1"):  # cuBLASLt's first algorithm; our kernel
        file.write_text("".join(f"{line.split()[0]} {choice}\n" for line in file.read_text().splitlines()))
        assert results("cache") == first
    assert results("requests.jsonl/cannot/be/made") == first
