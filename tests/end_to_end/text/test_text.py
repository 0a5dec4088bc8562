"""Texts in and texts out, on the trained tiny model."""

import json
import shutil
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from harness import (
    ROOT,
    TINY,
    choices_of,
    complete,
    from_lines,
    greedy_request,
    logprob_errors,
    read_expected,
    run,
    run_job,
)

PROMPT = "The next morning, after breakfast,"


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(TINY / "tokenizer.json"))


@pytest.fixture(scope="module")
def cases():
    return read_expected(TINY / "expected.json")["cases"]


def texts(requests, *flags, **settings):
    """The texts of each request's choices."""
    output = run_job(TINY, requests, "--max-tokens", 16, *flags, **settings).stdout
    return [[choice["text"] for choice in choices] for choices in choices_of(output)]


def test_texts_are_those_of_the_tokenizers_library(cases, tokenizer):
    choices = complete(TINY, map(greedy_request, cases))
    assert [choice["text"] for choice in choices] == [tokenizer.decode(case["greedy"]) for case in cases]


def test_a_stop_string_cuts_the_text_wherever_it_falls_among_the_tokens(cases, tokenizer):
    whole = tokenizer.decode(cases[-1]["greedy"])
    stops = [whole[begin : begin + 5] for begin in range(len(whole) - 4)]
    choices = complete(TINY, [greedy_request(cases[-1]) | {"stop": ["\0", stop]} for stop in stops])
    assert [choice["text"] for choice in choices] == [whole[: whole.index(stop)] for stop in stops]
    assert {choice["finish_reason"] for choice in choices} == {"stop"}


def edit_model(name, **changes):
    path = shutil.copytree(TINY, Path("model")) / name
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer_config.json"])
@pytest.mark.parametrize("form", ["number", "list"])
def test_an_end_token_from_any_config_stops(name, form, cases):
    greedy = cases[-1]["greedy"]
    edit_model(name, eos_token_id=greedy[5] if form == "number" else [1, greedy[5]])
    request = greedy_request(cases[-1])
    stopped, whole = complete("model", [request | {"ignore_eos": False}, request])
    assert (stopped["token_ids"], stopped["finish_reason"]) == (greedy[: greedy.index(greedy[5]) + 1], "stop")
    assert (whole["token_ids"], whole["finish_reason"]) == (greedy, "length")


def test_a_job_reads_the_tokenizers_config(tokenizer):
    edit_model("tokenizer_config.json", tokenizer_class="LlamaTokenizer", add_eos_token=True, pad_token="e")
    job = run_job("model", [{"prompt": "ther", "max_tokens": 0, "return_token_ids": True}])
    pieces = [tokenizer.encode(piece).ids for piece in ["th", "e", "r"]]
    assert choices_of(job.stdout)[0][0]["prompt_token_ids"] == [token for piece in pieces for token in piece]
    assert "warning: tokenizer_config.json sets add_eos_token" in job.stderr


def test_sampled_ids_that_the_tokenizer_lacks_are_skipped(cases):
    document = json.loads((TINY / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = {token: index for token, index in document["model"]["vocab"].items() if index < 400}
    edit_model("tokenizer.json", model=document["model"] | {"vocab": vocabulary, "merges": []})
    case = cases[-1]
    assert min(case["greedy"]) < 400 <= max(case["greedy"])
    (choice,) = complete("model", [greedy_request(case) | {"prompt": case["prompt"], "logprobs": 0}])
    assert choice["text"] == Tokenizer.from_file("model/tokenizer.json").decode(case["greedy"])
    assert f"token_id:{max(case['greedy'])}" in choice["logprobs"]["tokens"]


def test_echo_keeps_any_text(tokenizer):
    prompt = 'Ça va? "今天" \\ 🙂\u2028\r\n\0 she'
    request = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "return_token_ids": True}
    plain, echoed = complete(TINY, [request, request | {"echo": True}], ranks=2)
    assert plain["prompt_token_ids"] == tokenizer.encode(prompt).ids
    assert echoed["text"] == prompt + plain["text"]


def test_scoring_generates_nothing_and_equals_transformers(cases):
    scoring = {"echo": True, "logprobs": 2, "max_tokens": 0, "return_token_ids": True}
    choices = complete(TINY, [{"prompt": case["prompt"] + case["greedy"]} | scoring for case in cases])
    assert logprob_errors(cases, choices).max() < 1e-3
    for choice in choices:
        logprobs = choice["logprobs"]
        assert choice["token_ids"] == []
        assert next(iter(logprobs["top_logprobs"][-1])) == logprobs["tokens"][-1]


def test_seeds_decide_the_samples():
    seeded = {"prompt": PROMPT, "seed": 7}
    requests = [seeded | {"n": 4}, seeded | {"n": 2}, seeded | {"seed": 8}] + [{"prompt": PROMPT}] * 2
    four, two, other, first_copy, second_copy = samples = texts(requests)
    assert two == four[:2]
    assert len({*four, *other, *first_copy, *second_copy}) == 7
    assert texts(requests, ranks=2) == samples
    reseeded = texts(requests, "--seed", 1)
    assert reseeded[:3] == samples[:3]
    assert reseeded[3] != first_copy


@pytest.mark.parametrize("flag", ["--temperature=0", "--top_k=1", "--top-p=0.0001", "--min-p=1"])
def test_a_flag_is_the_default_for_requests(flag):
    free = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
    plain = {"prompt": PROMPT}
    by_flag, greedy, sampled = texts([plain, plain | {"temperature": 0}, plain | free], flag)
    assert by_flag == greedy != sampled


@pytest.mark.parametrize(("prompt", "ranks"), [(PROMPT, None), ("--help, she cried", 2)])
def test_prompt_prints_what_a_job_gives(prompt, ranks):
    printed = run("--model", TINY, "--device", "cpu", "--prompt", prompt, "--max-tokens", 16, ranks=ranks)
    assert printed.stdout == texts([{"prompt": prompt}])[0][0] + "\n"


def test_the_example_gives_the_same_bytes_through_files_and_pipes():
    requests = ROOT / "examples/requests.jsonl"
    job = ["--model", TINY, "--device", "cpu"]
    assert run(*job, "-i", requests, "-o", "results.jsonl", ranks=2).stdout == ""
    written = Path("results.jsonl").read_text(encoding="utf-8")
    assert written == run(*job, "-i", requests, ranks=2).stdout
    assert [result["custom_id"] for result in from_lines(written)] == [
        request["custom_id"] for request in from_lines(requests.read_text())
    ]
    piped = run(*job, "-i", "-", stdin=requests.read_text(), ranks=2).stdout
    assert [choices[0]["text"] for choices in choices_of(piped)] == [
        choices[0]["text"] for choices in choices_of(written)
    ]
    assert sorted(path.name for path in Path().iterdir()) == ["results.jsonl", "results.jsonl.meta.json"]
