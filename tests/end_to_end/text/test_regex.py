"""Regular expressions against Python's `re`, through build/tests/text_driver."""

import itertools
import json
import random
import re

import pytest

from grammar_walks import ask

ATOMS = [
    *"ab1 .",
    r"\.",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    "[a-b1]",
    "[^a]",
    r"[^\W\d]",
    '"',
    r"\x41",
]
QUANTIFIERS = ["", "", "", "", "*", "+", "?", "*?", "{2}", "{1,}", "{0,2}"]
# The dialects agree on these characters, so the masks must allow exactly the matches.
TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product('abA1 ."', repeat=size)]


def random_regex(dice, depth=2):
    def term():
        if dice.random() < 0.12:
            return dice.choice(["^", "$", r"\b"])
        if depth > 0 and dice.random() < 0.3:
            opening = dice.choice(["(", "(", "(?:", "(?i:", "(?=", "(?!"])
            return f"{opening}{random_regex(dice, depth - 1)}){dice.choice(QUANTIFIERS)}"
        return dice.choice(ATOMS) + dice.choice(QUANTIFIERS)

    branches = dice.choice([1, 1, 2])
    return "|".join("".join(term() for _ in range(dice.randint(0, 3))) for _ in range(branches))


@pytest.mark.parametrize("in_schema", [False, True])
def test_random_expressions(in_schema):
    dice = random.Random(int(in_schema))
    match, spell, read = (re.search, json.dumps, json.loads) if in_schema else (re.fullmatch, str, str)
    patterns = [random_regex(dice) for _ in range(150)]
    samples, questions = [], []
    for pattern in patterns:
        matching = [text for text in dice.sample(TEXTS, 300) if match(pattern, text)]
        samples.append(["", *matching[:10], *dice.sample(TEXTS, 10)])
        schema = json.dumps({"type": "string", "pattern": pattern, "maxLength": 6})
        source = {"schema": schema} if in_schema else {"regex": pattern}
        questions.append(source | {"texts": list(map(spell, samples[-1]))})

    finished = 0
    for pattern, texts, answer in zip(patterns, samples, ask(questions, 4), strict=True):
        assert answer.error in (None, "no value satisfies it"), pattern
        accepted = answer.accepted or [False] * len(texts)
        assert accepted == [bool(match(pattern, text)) for text in texts], (pattern, texts)
        for text in map(read, answer.finished):
            # Python's matcher backtracks, and may take for ever on a long text.
            if len(text) <= 12:
                assert match(pattern, text) and match(pattern, text, re.ASCII), (pattern, text)
                finished += 1
    assert finished > 2 * len(patterns)
