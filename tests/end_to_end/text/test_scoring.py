"""score_choices and score_prompt through the program, against float32 transformers."""

import json
import math
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    BUILD,
    MODELS,
    ROOT,
    TINY,
    choices_of,
    complete,
    finish,
    from_lines,
    hub_file,
    read_expected,
    run,
    run_job,
    start,
    to_lines,
)
from serving import started_server

# Made by tests/fixtures/makers/make_scoring_fixture.py.
CASES = read_expected(ROOT / "tests/fixtures/scoring.json")
WINDOWED = CASES["tiny_in_windows_of_48"]


def requests_of(cases):
    return [case["request"] for case in cases]


def check_scores(cases, choices):
    for case, choice in zip(cases, choices, strict=True):
        assert choice["finish_reason"] == "stop"
        if "scored_tokens" in case:
            assert choice["scored_tokens"] == case["scored_tokens"]
            assert choice["logprob"] == pytest.approx(case["logprob"], abs=2e-3)
            continue
        texts = case["request"]["score_choices"]
        assert [score["text"] for score in choice["scores"]] == texts
        for name in "logprob", "tokens", "probability":
            assert [score[name] for score in choice["scores"]] == pytest.approx(case[name], abs=1e-3)
        answer = choice["message"]["content"] if "message" in choice else choice["text"]
        assert answer == texts[case["logprob"].index(max(case["logprob"]))]


def check_scores_equal_transformers(*flags, **settings):
    cases = CASES["tiny"]
    check_scores(cases, complete(TINY, requests_of(cases), "--dtype", "float32", *flags, **settings))


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (None, []),
        (None, ["--max-num-batched-tokens", 4, "--max-num-seqs", 2, "--no-enable-prefix-caching"]),
        (4, ["-tp", 2, "-pp", 2]),
    ],
)
def test_scores_equal_transformers(ranks, flags):
    check_scores_equal_transformers(*flags, ranks=ranks)


def test_scores_of_the_published_model_equal_transformers():
    expected = read_expected(MODELS / "smollm2_expected.json")
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
        model = hub_file(expected["model"], name, expected["revision"]).parent
    choices = complete(model, requests_of(CASES["smollm2"]), "--dtype", "float32")
    check_scores(CASES["smollm2"], choices)
    assert [choice["text"] for choice in choices[2:5]] == [" New York", " 10", " 1"]


def test_windows_equal_transformers_and_do_not_depend_on_memory():
    choices = complete(TINY, requests_of(WINDOWED), "--dtype", "float32", "--max-model-len", 48)
    check_scores(WINDOWED, choices)
    assert [choice["window"] for choice in choices] == [48, 48]
    job = run_job(TINY, requests_of(WINDOWED), "--num-gpu-blocks-override", 3, status=3)
    assert {result["error"]["code"] for result in from_lines(job.stdout)} == {"context_length_exceeded"}


def test_the_prompt_is_computed_once_also_with_replicas():
    request = {
        "prompt": list(range(100, 165)),
        "score_choices": [" she said", " he said", " it was", " I am"],
    }
    job = run_job(TINY, [request], "-dp", 2, ranks=2)
    assert f"took {3 * 64} prompt tokens from the prefix cache" in job.stderr


def test_the_summary_and_the_status_give_the_rate_of_prompt_tokens():
    Path("requests.jsonl").write_text(to_lines(requests_of(CASES["tiny"])))
    job = run("--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl")
    for text in (job.stderr, run("status", "results.jsonl").stdout):
        assert re.search(r" [1-9]\d* prompt tokens/s", text)


def test_a_reproducible_job_has_the_same_bytes_in_any_layout_and_when_it_is_carried_on():
    requests = requests_of(CASES["tiny"] + WINDOWED)
    flags = ["--reproducible", "--max-model-len", 96]
    expected = run_job(TINY, requests, *flags).stdout
    job = ["--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl", *flags]
    Path("requests.jsonl").write_text(to_lines(requests[:3]))
    run(*job, "--max-num-batched-tokens", 3, "--max-num-seqs", 2)
    Path("requests.jsonl").write_text(to_lines(requests))
    assert "resuming: 3 of" in run(*job, "-tp", 2, "-dp", 2, ranks=4).stderr
    assert Path("results.jsonl").read_text() == expected
    assert choices_of(expected)[-2][0]["window"] == 96


def test_the_server_scores_whole_and_in_a_stream():
    with started_server("--model", TINY, "--device", "cpu", "--dtype", "float32") as server:
        for case in CASES["tiny"]:
            twice = case["request"] | {"prompt": [case["request"]["prompt"]] * 2}
            check_scores([case] * 2, json.loads(server.ask("/v1/completions", twice)[1])["choices"])
            stream = server.ask("/v1/completions", case["request"] | {"stream": True})[1]
            event, done = re.findall("^data: (.*)", stream, re.M)
            check_scores([case], json.loads(event)["choices"])
            assert done == "[DONE]"


def test_the_guide_runs():
    guide = (ROOT / "docs/guides/evaluate-a-model.md").read_text()
    assert (
        re.search(r"```json\n(.*\n)```", guide)[1] in (ROOT / "examples/evaluate/questions.jsonl").read_text()
    )
    shutil.copytree(ROOT / "examples/evaluate", "examples/evaluate")
    shutil.copytree(TINY, "model")
    shutil.copy(ROOT / "tests/fixtures/templates/chat.jinja", "model/chat_template.jinja")
    commands = "".join(re.findall(r"```sh\n(.*?)```", guide, re.S))
    commands = re.sub("^MODEL=.*", "MODEL=./model", commands, flags=re.M)
    environment = {"PATH": f"{BUILD}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    with start(["bash", "-e", "-c", commands], env=environment) as process:
        plain, normalised, perplexity, judge = from_lines(finish(process).stdout)

    def results(name):
        return [choices[0] for choices in choices_of(Path(name).read_text())]

    answers = [line["metadata"]["answer"] for line in from_lines(Path("choices.jsonl").read_text())]
    pairs = list(zip(results("choices.jsonl"), answers, strict=True))
    right = [choice["text"] == answer for choice, answer in pairs]
    assert plain == {"accuracy": pytest.approx(sum(right) / 6), "failed": 0}
    right = [
        max(choice["scores"], key=lambda score: score["logprob"] / len(score["text"]))["text"] == answer
        for choice, answer in pairs
    ]
    assert normalised == {"normalised_accuracy": pytest.approx(sum(right) / 6)}
    first, second = results("scores.jsonl")
    loss = -(first["logprob"] + second["logprob"]) / (first["scored_tokens"] + second["scored_tokens"])
    assert perplexity == {"perplexity": pytest.approx(math.exp(loss)), "failed": 0}
    yes = [choice["scores"][0]["probability"] for choice in results("verdicts.jsonl")]
    assert judge == {"judged": 3, "mean_yes": pytest.approx(sum(yes) / 3)}
