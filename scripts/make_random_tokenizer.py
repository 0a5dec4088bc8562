#!/usr/bin/env python3
"""Writes a tokenizer.json with the size and the components of Llama 3's, and made-up words for tokens."""

import argparse
import json
import random
import string
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer, pre_tokenizers

# A tiny tokenizer with Llama 3's components. Only its vocabulary and merges are replaced.
TEMPLATE = Path(__file__).resolve().parents[1] / "tests/fixtures/tokenizers/llama3.json"

# Each letter is repeated roughly in proportion to its frequency.
LATIN = "eeeeeetttttaaaaooooiiiinnnnsssrrrhhllddccuumfpgwybvkxjqz"
CYRILLIC = "оооееааииннттссрвлкмдпуяыьгзбч"
HAN = "".join(map(chr, range(0x4E00, 0x5200)))


def made_up_words(generator: random.Random) -> Iterator[str]:
    yield from ("\n\n", ".\n\n", "###", "</", " " * 16)
    yield from (f"{number:03}" for number in range(1000))
    while True:
        letters, longest = generator.choices([(LATIN, 11), (CYRILLIC, 5), (HAN, 2)], [85, 9, 6])[0]
        word = "".join(generator.choices(letters, k=generator.randint(2, longest)))
        yield generator.choice([" " + word, " " + word, " " + word.title(), word, word.title()])
        yield "".join(generator.choices(string.punctuation, k=2))


def make_spellings(count: int) -> list[str]:
    """Returns tokens, shortest first. Each prefix of a token is one too, even if it splits a character."""
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spellings = dict.fromkeys(sorted(pre_tokenizers.ByteLevel.alphabet()))
    words = made_up_words(random.Random(0))
    while len(spellings) < count:
        ((spelling, _),) = to_bytes.pre_tokenize_str(next(words))
        spellings |= dict.fromkeys(spelling[:end] for end in range(2, len(spelling) + 1))
    return sorted(list(spellings)[:count], key=len)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="a new file")
    parser.add_argument("--size", type=int, default=128000, help="entries, beside three special tokens")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists already")
    if arguments.size < 256:
        parser.error("--size must be at least 256")

    vocabulary = {spelling: token for token, spelling in enumerate(make_spellings(arguments.size))}
    # As in Llama 3's file, every way to join a token from two others is a merge.
    merges = [
        (spelling[:cut], spelling[cut:])
        for spelling in vocabulary
        for cut in range(1, len(spelling))
        if spelling[cut:] in vocabulary
    ]
    document = json.loads(TEMPLATE.read_text(encoding="utf-8"))
    document["model"] |= {"vocab": vocabulary, "merges": merges}
    for token, added in enumerate(document["added_tokens"], arguments.size):
        added["id"] = token
    for special in document["post_processor"]["processors"][-1]["special_tokens"].values():
        special["ids"] = [arguments.size]
    Tokenizer.from_str(json.dumps(document)).save(str(arguments.output))
    print(f"{arguments.output}: {len(vocabulary):,} entries and {len(merges):,} merges")


if __name__ == "__main__":
    main()
