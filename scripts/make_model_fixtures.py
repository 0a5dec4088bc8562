#!/usr/bin/env python3
"""Makes tests/fixtures/models with transformers, so that the tests need no PyTorch.

An expected.json holds {"cases": [{"prompt", "prompt_logprobs", "greedy", "greedy_logprobs"}]}, computed in
float32. "prompt_logprobs" starts at the second token, and "greedy" goes on past the end of a sequence.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, PreTrainedConfig

from random_weights import fill_sharp
from reference_model import Continuation, ReferenceModel
from sample_prompts import VARIED_PROMPTS, PromptSource

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/models"
PROMPT_LENGTHS = [1, 5, 16, 33, 70, 150]
TOLERANCE = 1e-3  # what the tests allow a log-probability, in nats

PUBLISHED = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", VARIED_PROMPTS),
    "gpt2": ("openai-community/gpt2", [*VARIED_PROMPTS[:3], VARIED_PROMPTS[16], VARIED_PROMPTS[-1]]),
}

LLAMA3_ROTARY = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROTARY = {"rope_type": "linear", "rope_theta": 20000.0, "factor": 4.0}


def make_case(model: ReferenceModel, prompt: list[int], greedy: Continuation) -> Json:
    return {
        "prompt": prompt,
        "prompt_logprobs": [round(logprob, 6) for logprob in model.score(prompt).given],
        "greedy": greedy.tokens,
        "greedy_logprobs": [round(logprob, 6) for logprob in greedy.logprobs],
    }


def write_cases(path: Path, cases: list[Json], **header: str) -> None:
    """Writes one case a line."""
    fields = "".join(f"{json.dumps(key)}: {json.dumps(value)}, " for key, value in header.items())
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    path.write_text(f'{{{fields}"cases": [\n{lines}\n]}}\n', encoding="utf-8")
    print(f"{path}: {len(cases)} cases")


def write_expected(folder: Path) -> list[Json]:
    model = ReferenceModel(folder)
    prompts = PromptSource(folder, model.vocabulary)
    cases = []
    for length in PROMPT_LENGTHS:
        for _ in range(100):
            prompt = prompts.draw(length)
            greedy = model.greedy(prompt, 12)
            # A model that repeats one token would do so with a broken cache too.
            if greedy.margin > 20 * TOLERANCE and len(set(greedy.tokens)) > 4:
                cases.append(make_case(model, prompt, greedy))
                break
        else:
            raise SystemExit(f"{folder}: no prompt of {length} tokens has a clear and varied continuation")
    write_cases(folder / "expected.json", cases)
    return cases


def check_rotary_matters(folder: Path, cases: list[Json], rotary: Json) -> None:
    """Fails unless a mistake in any one rotary setting is far outside the tests' tolerance."""
    mistakes = {"no scaling": {"rope_type": "default", "rope_theta": rotary["rope_theta"]}}
    mistakes |= {f"twice the {key}": {**rotary, key: 2 * rotary[key]} for key in rotary if key != "rope_type"}
    case = cases[-1]
    for mistake, settings in mistakes.items():
        logprobs = ReferenceModel(folder, rope_parameters=settings).score(case["prompt"]).given
        shift = max(
            abs(wrong - right) for wrong, right in zip(logprobs, case["prompt_logprobs"], strict=True)
        )
        print(f"  {mistake} moves a log-probability by {shift:.2f}")
        if not shift > 100 * TOLERANCE:
            raise SystemExit(f"{folder} is too blunt to show {mistake}")


def write_small_model(
    name: str, config: PreTrainedConfig, dtype: torch.dtype, file_size: str = "1MB"
) -> None:
    model = AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    for weight_name, weight in model.named_parameters():
        fill_sharp(weight_name, weight.data)
    folder = FIXTURES / name
    if folder.exists():
        shutil.rmtree(folder)
    model.to(dtype).save_pretrained(folder, max_shard_size=file_size)
    cases = write_expected(folder)
    if isinstance(config, LlamaConfig):
        check_rotary_matters(folder, cases, config.rope_parameters)


def write_small_models() -> None:
    common = {"max_position_embeddings": 256, "bos_token_id": 1, "eos_token_id": 2}
    # No rank count from 2 to 9 divides the heads, the MLP width and the vocabulary alike.
    uneven = LlamaConfig(
        vocab_size=211,
        hidden_size=72,
        intermediate_size=100,
        num_hidden_layers=3,
        num_attention_heads=9,
        num_key_value_heads=3,
        head_dim=16,
        rms_norm_eps=1e-4,
        rope_parameters=LLAMA3_ROTARY,
        tie_word_embeddings=False,
        **common,
    )
    write_small_model("llama", uneven, torch.bfloat16)
    # Its head size is one that the CUDA kernels have.
    biased = LlamaConfig(
        vocab_size=320,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        rms_norm_eps=1e-5,
        rope_parameters=LINEAR_ROTARY,
        tie_word_embeddings=True,
        attention_bias=True,
        mlp_bias=True,
        **common,
    )
    write_small_model("llama_linear", biased, torch.float16, file_size="130kB")
    write_small_model(
        "gpt2", GPT2Config(vocab_size=203, n_embd=48, n_layer=2, n_head=3, **common), torch.float32
    )


def write_published(name: str, hub_name: str, texts: list[str]) -> None:
    folder = Path(
        snapshot_download(hub_name, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"])
    )
    model = ReferenceModel(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    cases = []
    for text in texts:
        prompt = tokenizer.encode(text).ids
        greedy = model.greedy(prompt, 24)
        print(f"  {len(prompt)} tokens, margin {greedy.margin:.4f}: {tokenizer.decode(greedy.tokens)!r}")
        if not greedy.margin > 2 * TOLERANCE:
            raise SystemExit(f"{hub_name} comes too near a tie after {text!r}: reword that prompt")
        cases.append({"text": text, **make_case(model, prompt, greedy)})
    write_cases(FIXTURES / f"{name}_expected.json", cases, model=hub_name, revision=folder.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("small", help="the small random models, each with its expected.json")
    commands.add_parser("published", help="the expected values of two models from the hub")
    commands.add_parser("expected", help="expected.json for a Hugging Face folder").add_argument(
        "folder", type=Path
    )
    arguments = parser.parse_args()

    if arguments.command == "small":
        write_small_models()
    elif arguments.command == "published":
        for name, (hub_name, texts) in PUBLISHED.items():
            write_published(name, hub_name, texts)
    else:
        write_expected(arguments.folder)


if __name__ == "__main__":
    main()
