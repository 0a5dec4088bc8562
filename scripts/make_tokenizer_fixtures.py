#!/usr/bin/env python3
"""Trains the tiny tokenizers in tests/fixtures/tokenizers, and records the library's answers for them.

Each has the components and options of a published family. Needs only the `tokenizers` library.
"""

import json
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "tokenizers"

TRAINING_TEXT = [
    "The ferry leaves at 7:45, and the next one doesn't come until 12:30. We'll wait on the pier.",
    "She said that the weather in the north is colder than in the south, but I'm not so sure.",
    "There were 1024 boxes in the store in 2019; they've sold 512 of them, and that's the whole story.",
    "def total(items):\n    result = 0\n    for item in items:\n        result += item\n    return result\n",
    "Le café près de la rivière est fermé. Über die Brücke gehen wir später.",
    "Мы идём на мост, потом на рынок. 今天天气很好。今天我们去河边。",
    "aaaa aaaaaaaa hello hello world world ... !!! 🙂 🙂",
]

SAMPLES = [
    "",
    " ",
    "hello world",
    "  The ferry doesn't leave at 12345:6789.  ",
    "I'M SURE they'LL wait\r\n\r\n\tfor it \n",
    "cafe\u0301 café 今天🙂 \U0001f9ec \u1112\u1161\u11ab",
    "a\u00a0\u00a0b \u180e c\u3000\u2581d\x00",
    "x\U00011f04\U00010d50y \U00016d70\u0663½",
    "<s>hello</s> the <s> world<unk>",
    "<|endoftext|>the<|im_start|>user\nhello<|im_end|>\n<|im_",
    "<|begin_of_text|><|user|>\n  hello<|end|>  \n<think> the",
    "the  <left>  <right>  <both>  pier piers _pier (pier) ﬁn fin <long><longer>",
    "<bos><start_of_turn>user\n\n\n   <table><unused1><unused12>\t[INST] (HelloWORLD|a.b/)…\n/",
]

WORDS_WITH_DIGITS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BLOOM_WORDS = r" ?[^(\s|[.,!?…。，、।۔،])]+"  # noqa: RUF001


def train(tokenizer: Tokenizer, size: int, special: list[str], alphabet: list[str]) -> None:
    trainer = BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TRAINING_TEXT, trainer)


def byte_level(splitters: list[Any], use_regex: bool, special: list[str], missing: str = "") -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splitters, last]) if splitters else last
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, 400, special, sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set(missing)))
    return tokenizer


def split_words(digits: str) -> Any:
    return pre_tokenizers.Split(Regex(WORDS_WITH_DIGITS.replace("DIGITS", digits)), "isolated")


def as_document(tokenizer: Tokenizer, merges_as_strings: bool = False) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(tokenizer.to_str())
    if merges_as_strings:
        document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    return document


def gpt2() -> dict[str, Any]:
    tokenizer = byte_level([], True, [])
    tokenizer.add_special_tokens([AddedToken("<|endoftext|>", normalized=True)])
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    document = as_document(tokenizer, merges_as_strings=True)
    # Files of that age lack these.
    del document["model"]["type"], document["model"]["ignore_merges"], document["pre_tokenizer"]["use_regex"]
    return document


def smollm2() -> dict[str, Any]:
    """Its vocabulary lacks some bytes, here 0x00 and 0x04."""
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = byte_level([pre_tokenizers.Digits(individual_digits=True)], True, special, "\u0100\u0104")
    return as_document(tokenizer, merges_as_strings=True)


def llama3() -> dict[str, Any]:
    document = as_document(byte_level([split_words(r"\p{N}{1,3}")], False, []))
    # A token that no merge leads to.
    document["model"]["vocab"]["Ġleave"] = len(document["model"]["vocab"])
    document["model"]["ignore_merges"] = True
    tokenizer = Tokenizer.from_str(json.dumps(document))
    begin = "<|begin_of_text|>"
    tokenizer.add_special_tokens([begin, "<|end_of_text|>", "<|eot_id|>"])
    template = processors.TemplateProcessing(
        f"{begin} $A", special_tokens=[(begin, tokenizer.token_to_id(begin))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), template])
    return as_document(tokenizer)


def qwen() -> dict[str, Any]:
    tokenizer = byte_level([split_words(r"\p{N}")], False, [])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return as_document(tokenizer)


def tekken() -> dict[str, Any]:
    """Mistral's from Nemo on."""
    words = pre_tokenizers.Split(Regex(TEKKEN_WORDS), "isolated")
    tokenizer = byte_level([words], False, ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"])
    tokenizer.model.ignore_merges = True
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return as_document(tokenizer)


def bloom() -> dict[str, Any]:
    words = pre_tokenizers.Split(Regex(BLOOM_WORDS), "isolated")
    tokenizer = byte_level([words], False, ["<unk>", "<s>", "</s>", "<pad>"])
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    return as_document(tokenizer, merges_as_strings=True)


def sentence_piece() -> Tokenizer:
    """Byte fallback, and no pre-tokenizer: the whole text is one word."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    train(tokenizer, 450, ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))], [])
    document = as_document(tokenizer)
    del document["added_tokens"][3:]
    return Tokenizer.from_str(json.dumps(document))


def llama2() -> dict[str, Any]:
    document = as_document(sentence_piece(), merges_as_strings=True)
    for token in document["added_tokens"]:
        token["normalized"] = True
    return document


def llama2_metaspace() -> dict[str, Any]:
    """Also Mistral 7B's."""
    tokenizer = sentence_piece()
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return as_document(tokenizer)


def phi3() -> dict[str, Any]:
    tokenizer = sentence_piece()
    tokenizer.add_special_tokens([AddedToken(name, rstrip=True) for name in ("<|user|>", "<|end|>")])
    tokenizer.post_processor = processors.TemplateProcessing("$A")
    return as_document(tokenizer)


def gemma() -> dict[str, Any]:
    """Its Split finds no space after the normalizer. Runs of white space are added tokens, as is markup."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 2)])
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
    plain = ["<table>", "\n", "\n\n", "▁▁", "▁▁▁", "\t", *(f"<unused{index}>" for index in (1, 2, 12))]
    fallback = [f"<0x{byte:02X}>" for byte in range(256) if byte != ord("\t")]
    train(tokenizer, 450, [*special, *plain, *fallback], [])
    document = as_document(tokenizer)
    del document["added_tokens"][len(special) + len(plain) :]
    for token in document["added_tokens"]:
        token["special"] = token["content"] in special
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.add_special_tokens(["<image_soft_token>"])
    return as_document(tokenizer)


def unusual() -> dict[str, Any]:
    """What no family above has: unknown tokens, every flag of added tokens, a token after the text."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    train(tokenizer, 200, ["<unk>", "<s>", "</s>"], [])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True),
            AddedToken("pier", single_word=True),
            AddedToken("ﬁn", normalized=True),
            "<long>",
            "<long><longer>",
        ]
    )
    return as_document(tokenizer)


def answers(tokenizer: Tokenizer, text: str) -> dict[str, Any]:
    ids = tokenizer.encode(text, add_special_tokens=True).ids
    # Skipped here, since the library misses a special token whose spelling the normalizer changes.
    special = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    return {
        "text": text,
        "ids": ids,
        "plain_ids": tokenizer.encode(text, add_special_tokens=False).ids,
        "decoded": tokenizer.decode(ids, skip_special_tokens=False),
        "plain_decoded": tokenizer.decode([i for i in ids if i not in special]),
    }


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for family in (
        gpt2,
        smollm2,
        llama2,
        llama2_metaspace,
        llama3,
        qwen,
        phi3,
        tekken,
        bloom,
        gemma,
        unusual,
    ):
        document = json.dumps(family(), ensure_ascii=False, separators=(",", ":"))
        (FOLDER / f"{family.__name__}.json").write_text(document + "\n", encoding="utf-8")
        tokenizer = Tokenizer.from_str(document)
        lines = [json.dumps(answers(tokenizer, text), separators=(",", ":")) + "\n" for text in SAMPLES]
        (FOLDER / f"{family.__name__}.expected.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
