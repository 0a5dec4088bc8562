"""Requests that use what token ids and greedy decoding leave out: the tokenizer, sampling, stop strings."""

import json
import random
import re
from pathlib import Path

from tokenizers import Tokenizer

SETTINGS = {"temperature": 0.8, "top_p": 0.95, "stop": ["\n\n", "Question:", "</answer>", "###"]}


class RandomText:
    """Words after spaces. The pre-tokenizer must split between them, so that their tokens add up."""

    def __init__(self, tokenizer_file: Path) -> None:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self.generator = random.Random(0)
        self.special_tokens = len(tokenizer.encode("").ids)
        entries = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
        common = [entry for entry in entries if re.fullmatch(" [A-Za-z]+", entry)]
        if not common:
            raise SystemExit(f"{tokenizer_file} has no token that is a space and a word")
        # One word in five is no entry, and has to be merged from its bytes.
        rare = [word + self.generator.choice(common)[1:] for word in common[::4]]
        encodings = tokenizer.encode_batch(common + rare, add_special_tokens=False)
        self.words = [(word, len(tokens)) for word, tokens in zip(common + rare, encodings, strict=True)]

    def draw(self, tokens: int) -> str:
        text = ""
        while tokens > 0:
            for word, length in self.generator.choices(self.words, k=tokens):
                if length <= tokens:
                    text += word
                    tokens -= length
        return text


def write_text_requests(
    path: Path,
    tokenizer_file: Path,
    count: int,
    input_len: int,
    shared_prefix_len: int,
    output_len: int,
    **fields: object,
) -> None:
    """The lengths are in tokens, the tokenizer's own included."""
    text = RandomText(tokenizer_file)
    if input_len <= text.special_tokens:
        raise SystemExit(f"--input-len must be above the {text.special_tokens} that the tokenizer adds")
    shared = max(shared_prefix_len, text.special_tokens)
    prefix = text.draw(shared - text.special_tokens)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            request = {"prompt": prefix + text.draw(input_len - shared), "max_tokens": output_len}
            print(json.dumps(request | {"ignore_eos": True} | SETTINGS | fields), file=file)
