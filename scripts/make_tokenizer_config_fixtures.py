#!/usr/bin/env python3
"""Records what AutoTokenizer makes of the tiny tokenizers beside a tokenizer_config.json that changes them.

Needs transformers 5, but not PyTorch.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from make_tokenizer_fixtures import FOLDER

TEXTS = [
    "hello world",
    "the <think> ferry<|im_end|>  <new>  pier <tenth><eleventh> leaves",
    "the<s>pier </s> [PAD]<image> <extra>aaaa",
]
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast"}


def entry(content: str, **flags: bool) -> dict[str, Any]:
    unset = dict.fromkeys(["special", "normalized", "lstrip", "rstrip", "single_word"], False)
    return {"content": content, **unset, **flags}


def added(entries: dict[int, dict[str, Any]]) -> dict[str, Any]:
    return PLAIN | {"added_tokens_decoder": entries}


CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "tokens that only the config lists": (
        "qwen",
        added(
            {1000: entry("<eleventh>"), 999: entry("<tenth>", special=True), 404: entry("<new>", lstrip=True)}
        ),
    ),
    "other flags": (
        "qwen",
        added({402: entry("<|im_end|>", rstrip=True, special=True), 403: entry("<think>", lstrip=True)}),
    ),
    "named tokens": (
        "qwen",
        PLAIN
        | {
            "bos_token": {"__type": "AddedToken", **entry("<s>", rstrip=True, special=True)},
            "eos_token": "<|im_end|>",
            "unk_token": "aaaa",
            "sep_token": None,
            "pad_token": "[PAD]",
            "additional_special_tokens": ["<extra>"],
        },
    ),
    "a model's own named tokens": ("gemma", PLAIN | {"extra_special_tokens": {"image_token": "<image>"}}),
    "split special tokens": ("qwen", PLAIN | {"split_special_tokens": True}),
    "a prefix space": ("gpt2", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
    "no prefix space in Metaspace": (
        "llama2_metaspace",
        {"tokenizer_class": "LlamaTokenizerFast", "add_prefix_space": False},
    ),
    "no prefix space in the normalizer": (
        "llama2",
        {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False},
    ),
}

# What transformers wrote beside the config before version 4.34.
LEGACY_FILES = {
    "special_tokens_map.json": {
        "bos_token": "<s>",
        "pad_token": entry("[PAD]", lstrip=True),
        "eos_token": "<|im_end|>",
    },
    "added_tokens.json": {"<new>": 404, "<s>": 405, "<|im_end|>": 402},
}
LEGACY_CASES = {"legacy files": PLAIN, "legacy files beside a newer config": added({404: entry("<tenth>")})}


def record(name: str, family: str, config: dict[str, Any], files: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(FOLDER / f"{family}.json", Path(folder, "tokenizer.json"))
        for file, contents in (files | {"tokenizer_config.json": config}).items():
            Path(folder, file).write_text(json.dumps(contents))
        tokenizer = AutoTokenizer.from_pretrained(folder)
    answers = []
    for text in TEXTS:
        ids = tokenizer.encode(text)
        answers.append(
            {"text": text, "ids": ids, "plain_decoded": tokenizer.decode(ids, skip_special_tokens=True)}
        )
    return {"name": name, "family": family, "config": config, **files, "answers": answers}


def main() -> None:
    records = [record(name, *case, {}) for name, case in CASES.items()]
    records += [record(name, "qwen", config, LEGACY_FILES) for name, config in LEGACY_CASES.items()]
    lines = [json.dumps(each, separators=(",", ":")) + "\n" for each in records]
    (FOLDER / "configs.expected.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
