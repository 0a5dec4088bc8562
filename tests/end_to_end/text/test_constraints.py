"""Constrained jobs through the real program. Its model knows no JSON, so the masks do all the work."""

import json
import re
import shutil
from pathlib import Path

import pytest
from jsonschema import validate
from tokenizers import Tokenizer

from harness import ROOT, TINY, choices_of, finish, from_lines, run, run_job, to_lines
from jobs import JOURNAL, OUTPUT, journal_lines, started_job, wait_until

# As Pydantic writes it.
PERSON = {
    "$defs": {"Mood": {"enum": ["proud", "vexed", "éperdu"], "title": "Mood", "type": "string"}},
    "properties": {
        "name": {"maxLength": 12, "minLength": 2, "title": "Name", "type": "string"},
        "age": {"anyOf": [{"maximum": 120, "minimum": 16, "type": "integer"}, {"type": "null"}]},
        "moods": {"items": {"$ref": "#/$defs/Mood"}, "maxItems": 3, "minItems": 1, "type": "array"},
        "fortune": {"exclusiveMaximum": 1, "minimum": 0, "type": "number"},
        "married": {"default": False, "type": "boolean"},
    },
    "required": ["name", "age", "moods", "fortune"],
    "title": "Person",
    "type": "object",
}
LABELS = [" very glad", " very sorry", " very", " naïve 🙂"]


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}}


def with_choices(choices):
    return {"structured_outputs": {"choice": choices}}


def check_constrained_job(*flags, **settings):
    free = {"prompt": "She was", "temperature": 0, "max_tokens": 8}
    requests = [
        {"prompt": "Mr. Darcy said: ", "n": 8} | with_schema(PERSON),
        free,
        {"prompt": "She was", "n": 16, "temperature": 5, "min_tokens": 50} | with_choices(LABELS),
        {"prompt": "It", "n": 4, "temperature": 0, "structured_outputs": {"json": json.dumps(PERSON)}},
        {"prompt": "It", "n": 8, "top_k": 3, "top_p": 0.9, "structured_outputs": {"json": PERSON}},
    ]
    people, (text,), labels, *more = choices_of(run_job(TINY, requests, *flags, **settings).stdout)
    people += sum(more, [])
    assert {choice["finish_reason"] for choice in people + labels} == {"stop"}
    for choice in people:
        person = json.loads(choice["text"])
        validate(person, PERSON)
        assert list(person) == list(PERSON["properties"])[: len(person)]
    assert len({choice["text"] for choice in people}) > 8
    assert set(LABELS) >= {choice["text"] for choice in labels} > {labels[0]["text"]}
    return text["text"], free


def test_a_neighbour_stays_free():
    text, request = check_constrained_job()
    assert text == choices_of(run_job(TINY, [request]).stdout)[0][0]["text"]


@pytest.mark.parametrize("flag", ["-tp", "-pp", "-dp"])
def test_layouts(flag):
    # So few sequences at once that every replica gets some.
    check_constrained_job(flag, 2, "--max-num-seqs", 2, "--max-num-batched-tokens", 4, ranks=2)


def test_regex_and_a_compact_set():
    pattern = r" [A-Z][a-zé]{2,6} \(\d{4}\)"
    words = {"type": "array", "items": {"enum": ["she", "he", "her"]}, "uniqueItems": True, "minItems": 3}
    requests = [
        {"prompt": "It was", "n": 8, "structured_outputs": {"regex": pattern}},
        {"prompt": "It was", "n": 8, "structured_outputs": {"json": words, "disable_any_whitespace": True}},
    ]
    names, lists = choices_of(run_job(TINY, requests).stdout)
    assert all(re.fullmatch(pattern, choice["text"]) for choice in names)
    for choice in lists:
        assert sorted(choice["text"][1:-1].split(",")) == ['"he"', '"her"', '"she"']


def test_json_object():
    vocabulary = json.loads((TINY / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    bias = {vocabulary[token]: 12 for token in '"]}'}
    request = {"prompt": "It", "n": 16, "logit_bias": bias, "response_format": {"type": "json_object"}}
    (choices,) = choices_of(run_job(TINY, [request]).stdout)
    values = [json.loads(choice["text"]) for choice in choices if choice["finish_reason"] == "stop"]
    assert len(values) > 8
    assert {type(value) for value in values} == {dict}


@pytest.mark.parametrize("parser", ["qwen3", "deepseek_r1"])
def test_the_answer_follows_free_reasoning(parser):
    # The markers take the places of the last two tokens.
    shutil.copytree(TINY, "model")
    document = json.loads((TINY / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = document["model"]["vocab"]
    document["model"]["vocab"] = {token: id for token, id in vocabulary.items() if id < len(vocabulary) - 2}
    del document["model"]["merges"][-2:]
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save("model/tokenizer.json")

    # At this temperature the biases outweigh the model.
    bias = {tokenizer.token_to_id("<think>"): 20, tokenizer.token_to_id("</think>"): 60}
    chat = {"messages": [{"role": "user", "content": "Who?"}], "n": 12, "temperature": 10, "logit_bias": bias}
    flags = ["--chat-template", ROOT / "tests/fixtures/templates/chat.jinja", "--reasoning-parser", parser]
    requests = [chat | with_schema(PERSON), chat | with_choices(LABELS)]
    people, labels = choices_of(run_job("model", requests, *flags).stdout)
    for choice in people:
        validate(json.loads(choice["message"]["content"]), PERSON)
    assert {choice["message"]["content"] for choice in labels} <= set(LABELS)
    thoughtful = sum(bool(choice["message"].get("reasoning")) for choice in people + labels)
    assert 0 < thoughtful < 24 if parser == "qwen3" else thoughtful > 12


def test_resuming():
    # Neighbours end far apart, so some are well under way whenever the signal comes.
    word = {"type": "string", "maxLength": 6}
    counts = [20 + index * 13 % 20 for index in range(60)]
    schemas = [{"type": "array", "items": word, "minItems": count, "maxItems": count} for count in counts]
    Path("requests.jsonl").write_text(to_lines({"prompt": "It"} | with_schema(each) for each in schemas))
    flags = ["--model", TINY, "--device", "cpu", "--max-num-seqs", 8, "-i", "requests.jsonl", "-o", OUTPUT]
    with started_job(*flags) as (process, _):
        wait_until(lambda: journal_lines() > 0, process)
        process.terminate()
        finish(process, 75)
    assert len(from_lines(JOURNAL.read_text())) < len(schemas)
    assert "generated tokens from an earlier run" in run(*flags, "-dp", 2, ranks=2).stderr
    for schema, (choice,) in zip(schemas, choices_of(OUTPUT.read_text()), strict=True):
        validate(json.loads(choice["text"]), schema)
