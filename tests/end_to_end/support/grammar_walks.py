"""Asks build/tests/text_driver which texts a constraint allows, with a tiny tokenizer."""

import subprocess
from typing import NamedTuple

from tokenizers import Tokenizer

from harness import BUILD, PATIENCE, ROOT, from_lines, to_lines

TOKENIZER = ROOT / "tests/fixtures/tokenizers/llama3.json"
STOP = "<|eot_id|>"


class Answer(NamedTuple):
    error: str | None
    finished: list[str]  # the texts of the random walks that reached the stop token
    accepted: list[bool]  # for each of the question's `texts`


def ask(questions, walks):
    """A question has a `schema` or a `regex` as text, and may have `texts` to try."""
    library = Tokenizer.from_file(str(TOKENIZER))

    def spell(texts):
        return [library.encode(text, add_special_tokens=False).ids for text in texts]

    lines = to_lines([each | {"walks": walks, "outputs": spell(each.get("texts", []))} for each in questions])
    command = [BUILD / "tests/text_driver", "grammar", TOKENIZER, STOP]
    answers = from_lines(subprocess.check_output(command, input=lines, text=True, timeout=PATIENCE))
    stop = library.token_to_id(STOP)
    return [
        Answer(
            answer.get("error"),
            [library.decode(tokens[:-1]) for tokens in answer.get("walks", []) if tokens[-1] == stop],
            answer.get("accepted", []),
        )
        for answer in answers
    ]
