"""Constraints against the `jsonschema` library, through build/tests/text_driver."""

import json
import os
import random
import subprocess

import pytest
from jsonschema import Draft202012Validator
from tokenizers import Tokenizer

from harness import BUILD, PATIENCE, ROOT, from_lines, hub_file, to_lines
from random_schemas import joins_schemas, random_schema, random_value

SCALE = int(os.environ.get("INFER_DIST_SCHEMA_SCALE", "1"))


def has_object(value):
    return isinstance(value, dict) or (isinstance(value, list) and any(map(has_object, value)))


def check_schemas(path, stop, count, seed):
    library = Tokenizer.from_file(str(path))
    dice = random.Random(seed)
    schemas = [random_schema(dice) for _ in range(count * SCALE)]
    values = [[random_value(dice, schema, schema) for _ in range(12)] for schema in schemas]

    def spell(value):
        layout = dice.choice([{}, {"indent": 2}, {"separators": (",", ":")}])
        return library.encode(json.dumps(value, ensure_ascii=False, **layout), add_special_tokens=False).ids

    questions = [
        {"schema": json.dumps(schema), "walks": 6, "outputs": list(map(spell, near))}
        for schema, near in zip(schemas, values, strict=True)
    ]
    command = [BUILD / "tests/text_driver", "grammar", path, stop]
    output = subprocess.check_output(command, input=to_lines(questions), text=True, timeout=PATIENCE)

    finished = accepted = refused = 0
    for schema, near, answer in zip(schemas, values, from_lines(output), strict=True):
        validator = Draft202012Validator(schema)
        if "error" in answer:
            assert answer["error"] == "no value satisfies it", schema
            assert not any(map(validator.is_valid, near)), schema
            continue
        for tokens in answer["walks"]:
            if tokens[-1] == library.token_to_id(stop):
                value = json.loads(library.decode(tokens[:-1]))
                json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no lone surrogate
                assert validator.is_valid(value), (schema, value)
                finished += 1
        for value, ours in zip(near, answer["accepted"], strict=True):
            if ours or not joins_schemas(schema) or not has_object(value):
                assert ours == validator.is_valid(value), (schema, value)
            accepted += ours
            refused += not ours
    assert min(finished, accepted, refused) > 2 * len(schemas)


@pytest.mark.parametrize(("family", "stop", "seed"), [("llama3", "<|eot_id|>", 1), ("llama2", "</s>", 2)])
def test_tiny_tokenizers(family, stop, seed):
    check_schemas(ROOT / f"tests/fixtures/tokenizers/{family}.json", stop, 400, seed)


def test_phi3():
    path = ROOT.parent / "shared/samples/tokenizers/phi-3-mini/tokenizer.json"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    check_schemas(path, "<|end|>", 100, 3)


def test_gpt2():
    check_schemas(hub_file("openai-community/gpt2", "tokenizer.json"), "<|endoftext|>", 100, 4)
