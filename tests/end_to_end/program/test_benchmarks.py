"""The scripts that measure a text job, the start, a long job and drafts, on the CPU."""

import json
from pathlib import Path

from harness import MODELS, PROGRAM, TINY, convert, script


def test_a_text_job_on_a_random_tokenizer_has_the_lengths_that_were_asked_for():
    config = json.loads((MODELS / "llama/config.json").read_text())
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(config | {"vocab_size": 2003}))
    script("scripts/make_random_tokenizer.py", "--size", 2000, "--output", "model/tokenizer.json")
    convert("model", "random", "--load-format", "dummy")
    job = ["--program", PROGRAM, "--model", "random", "--device", "cpu", "--text", "model/tokenizer.json"]
    sizes = ["--input-len", 40, "--shared-prefix-len", 32, "--output-len", 100, "--num-prompts", 40]
    # The script fails unless the program counts as many tokens in each prompt as the tokenizers library.
    figures = json.loads(script("bench/job_throughput.py", *job, *sizes))
    assert figures["cached_tokens"] == 39 * 32
    assert 0 < figures["stopped_early"] < 40


def test_the_start_is_reported_for_each_run():
    job = ["--program", PROGRAM, "--model", MODELS / "llama", "--device", "cpu"]
    figures = json.loads(script("bench/start_up.py", *job, "--repeats", 2))
    assert len(figures["first_token_seconds_of_each_run"]) == 2
    assert 0 < figures["peak_host_mib_per_rank"] < 1024


def test_a_job_ten_times_as_long_keeps_little_of_each_request():
    job = ["--program", PROGRAM, "--device", "cpu", "--requests", 5000, 50000]
    figures = json.loads(script("bench/long_job.py", *job))
    assert figures["requests_per_second"]
    # The queues and the prefix cache take a few MiB more, and a result has about 450 bytes.
    assert figures["peak_host_mib"] - figures["peak_host_mib_of_the_short_job"] < 16


def test_drafts_are_timed_on_the_same_texts():
    job = ["--program", PROGRAM, "--model", TINY, "--device", "cpu", "--max-tokens", 8, "--reproducible"]
    table = script("bench/speculation.py", *job, "--chat-template", "{{ messages[0].content }}")
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert [(row[1], row[-1]) for row in rows] == [("None", "4 of 4"), ("Prompt lookup", "4 of 4")] * 2
