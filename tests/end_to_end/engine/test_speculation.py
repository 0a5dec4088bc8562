"""--speculative-config on the CPU. test_reproducible.py compares the bytes."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import (
    MODELS,
    TINY,
    accepted_drafts,
    check_equals_transformers,
    complete,
    forced_drafts,
    only_error,
    read_expected,
    read_profiles,
    run,
    run_job,
)

MODEL = ["--model", TINY, "--device", "cpu"]
CASES = read_expected(TINY / "expected.json")["cases"]
LOOP = {"prompt": [5, 6], "max_tokens": 40, "logit_bias": {"9": 100}}


@pytest.mark.parametrize(("ranks", "config"), [(None, {"prompt_lookup_min": 1}), (2, {"model": str(TINY)})])
def test_the_answers_are_those_of_transformers(ranks, config):
    check_equals_transformers(TINY, CASES, *forced_drafts(**config), ranks=ranks)


def test_a_stop_string_cuts_within_accepted_drafts():
    requests = [{"prompt": "It was", "temperature": 1, "seed": seed, "stop": "e"} for seed in range(8)]
    plain = run_job(TINY, requests)
    drafted = run_job(TINY, requests, *forced_drafts(model=str(TINY)))
    assert accepted_drafts(drafted.stderr) > 0
    assert drafted.stdout == plain.stdout


def test_a_prompt_streams_the_same_text():
    flags = [*MODEL, "--prompt", "It was", "--max-tokens", 30]
    assert run(*flags, *forced_drafts(model=str(TINY))).stdout == run(*flags).stdout


def test_it_backs_off_from_a_large_batch_and_a_costly_model():
    def accepted(requests, config):
        flags = ["--speculative-config", json.dumps(config), "--max-num-seqs", 80]
        Path("requests.jsonl").write_text((json.dumps(LOOP) + "\n") * requests)
        return accepted_drafts(run(*MODEL, "-i", "requests.jsonl", *flags).stderr)

    assert accepted(1, {"method": "ngram"}) > 20
    assert accepted(80, {"method": "ngram"}) == 0
    assert accepted(1, {"model": str(TINY)}) == 0


def test_a_draft_model_needs_the_same_tokens():
    shutil.copytree(TINY, "other")
    tokenizer = json.loads(Path("other/tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    Path("other/tokenizer.json").write_text(json.dumps(tokenizer, indent=3))
    assert complete(TINY, [LOOP], *forced_drafts(model="other"))
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    Path("other/tokenizer.json").write_text(json.dumps(tokenizer))
    log = run_job(TINY, [LOOP], *forced_drafts(model="other"), ranks=2, status=2).stderr
    assert re.search('needs the model\'s tokenizer.* "a" .* "b" ', only_error(log))


def test_a_missing_draft_model_is_named():
    assert "absent" in only_error(run_job(TINY, [LOOP], *forced_drafts(model="./absent"), status=2).stderr)


def test_plan_counts_the_draft_model_and_passes_it_on():
    def planned(*flags):
        lines = run("plan", "--model", TINY, "--gpus", 1, "--gpu-memory", 80, *flags).stdout.splitlines()
        return float(re.search(r"([\d.]+) \wiB", lines[1])[1]), shlex.split(lines[-1])

    flag, config = forced_drafts(model=str(TINY))
    weights, command = planned(flag, config)
    assert weights == pytest.approx(2 * planned()[0], rel=0.1)
    assert f"{flag}={config}" in command


def test_bench_counts_and_profiles_verification():
    model = MODELS / "llama"
    sizes = ["--input-len", 8, "--output-len", 21, "--device", "cpu", "--profile"]
    bench = run("bench", "--model", model, *sizes, *forced_drafts(model=str(model)))
    counts = json.loads(bench.stdout)
    assert [counts[key] for key in ("steps", "verifications", "drafts", "accepted_drafts")] == [5, 4, 16, 16]
    assert list(read_profiles(bench.stderr)) == ["prefill", "verify"]
