"""Penalties, biases and min_tokens, through the program."""

import json
import shutil
from pathlib import Path

import pytest

from harness import ROOT, TINY, choices_of, complete, only_error, read_expected, run, to_lines

# Made by tests/fixtures/makers/make_logits_processing_fixture.py.
CASES = read_expected(ROOT / "tests/fixtures/logits_processing.json")
REQUESTS = [case["request"] | {"return_token_ids": True} for case in CASES]


def check_processed_as_transformers(*flags, **settings):
    assert len({tuple(case["token_ids"]) for case in CASES}) == len(CASES)
    requests = REQUESTS + [request | {"logprobs": 2} for request in REQUESTS]
    choices = complete(TINY, requests, "--dtype", "float32", *flags, **settings)
    assert [choice["token_ids"] for choice in choices] == [case["token_ids"] for case in CASES] * 2

    scoring = {"echo": True, "logprobs": 0, "max_tokens": 0}
    requests = [scoring | {"prompt": case["request"]["prompt"] + case["token_ids"]} for case in CASES]
    scores = complete(TINY, requests, "--dtype", "float32", *flags, **settings)
    for choice, scored in zip(choices[len(CASES) :], scores, strict=True):
        reported = choice["logprobs"]["token_logprobs"]
        assert reported == pytest.approx(scored["logprobs"]["token_logprobs"][-len(reported) :], abs=1e-3)


@pytest.mark.parametrize(("ranks", "flags"), [(None, []), (4, ["-tp", 2, "-pp", 2])])
def test_tokens_are_transformers_and_logprobs_the_models_own(ranks, flags):
    check_processed_as_transformers(*flags, ranks=ranks)


def test_the_models_penalty_applies_and_is_a_setting_of_the_job():
    model = shutil.copytree(TINY, "model")
    Path("model/generation_config.json").write_text(json.dumps({"repetition_penalty": 1.6}))
    Path("requests.jsonl").write_text(to_lines(REQUESTS[:1] * 2))
    output = Path("results.jsonl")
    job = ["--model", model, "--device", "cpu", "-i", "requests.jsonl", "-o", output]

    def tokens():
        return [choices[0]["token_ids"] for choices in choices_of(output.read_text())]

    run(*job)
    assert tokens() == [CASES[1]["token_ids"]] * 2
    run(*job, "--overwrite", "--repetition-penalty", 1)
    assert "repetition_penalty" in only_error(run(*job, status=2).stderr)
