#!/usr/bin/env python3
"""Makes tests/fixtures/models with transformers, so that the tests need no PyTorch.

An expected.json holds {"cases": [{"prompt", "prompt_logprobs", "greedy", "greedy_logprobs"}]}, computed in
float32. "prompt_logprobs" starts at the second token, and "greedy" goes on past the end of a sequence.
"mean_errors" says how far transformers' own log-probabilities are from those in each 16-bit type. With
LongRoPE, "crossing" is one more case, whose continuation passes the original length.
"""

import argparse
import copy
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from fixture_configs import FIXTURES
from random_weights import fill_sharp, suit_gemma
from reference_model import Continuation, ReferenceModel, peer_attention
from sample_prompts import VARIED_PROMPTS, PromptSource

Json = dict[str, Any]

MODELS = Path(__file__).resolve().parent.parent / "tests/fixtures/models"
PROMPT_LENGTHS = [1, 5, 16, 33, 70, 150]
TOLERANCE = 1e-3  # what the tests allow a log-probability, in nats

PUBLISHED = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", VARIED_PROMPTS),
    "gpt2": ("openai-community/gpt2", [*VARIED_PROMPTS[:3], VARIED_PROMPTS[16], VARIED_PROMPTS[-1]]),
}


def make_case(model: ReferenceModel, prompt: list[int], greedy: Continuation) -> Json:
    scores = model.score(prompt).given if len(prompt) > 1 else []
    return {
        "prompt": prompt,
        "prompt_logprobs": [round(logprob, 6) for logprob in scores],
        "greedy": greedy.tokens,
        "greedy_logprobs": [round(logprob, 6) for logprob in greedy.logprobs],
    }


def write_cases(path: Path, cases: list[Json], **header: object) -> None:
    """Writes one case a line."""
    fields = "".join(f"{json.dumps(key)}: {json.dumps(value)}, " for key, value in header.items())
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    path.write_text(f'{{{fields}"cases": [\n{lines}\n]}}\n', encoding="utf-8")
    print(f"{path}: {len(cases)} cases")


def mean_error(folder: Path, cases: list[Json], dtype: str) -> float:
    model = ReferenceModel(folder, dtype, attention=peer_attention(folder))
    rounded = [logprob for case in cases for logprob in model.score(case["prompt"] + case["greedy"]).given]
    exact = [logprob for case in cases for logprob in case["prompt_logprobs"] + case["greedy_logprobs"]]
    return round(float((torch.tensor(rounded) - torch.tensor(exact)).abs().mean()), 6)


def find_case(model: ReferenceModel, prompts: PromptSource, length: int) -> Json:
    for _ in range(100):
        prompt = prompts.draw(length)
        greedy = model.greedy(prompt, 12)
        # A model that repeats one token would do so with a broken cache too.
        if greedy.margin > 20 * TOLERANCE and len(set(greedy.tokens)) > 4:
            return make_case(model, prompt, greedy)
    raise SystemExit(f"no prompt of {length} tokens has a clear and varied continuation")


def write_expected(folder: Path) -> list[Json]:
    model = ReferenceModel(folder)
    prompts = PromptSource(folder, model.vocabulary)
    cases = [find_case(model, prompts, length) for length in PROMPT_LENGTHS]
    header: Json = {
        "mean_errors": {dtype: mean_error(folder, cases, dtype) for dtype in ("bfloat16", "float16")}
    }
    if model.short_context:
        header["crossing"] = find_case(model, prompts, model.short_context - 5)
    write_cases(folder / "expected.json", cases, **header)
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


def write_small_model(name: str) -> None:
    fixture = FIXTURES[name]
    config = AutoConfig.for_model(fixture.model_type, **copy.deepcopy(fixture.config))
    model = AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    for weight_name, weight in model.named_parameters():
        fill_sharp(weight_name, weight.data)
        if fixture.model_type.startswith("gemma"):
            suit_gemma(weight_name, weight.data)
    folder = MODELS / name
    if folder.exists():
        shutil.rmtree(folder)
    model.to(getattr(torch, fixture.dtype)).save_pretrained(
        folder, max_shard_size=fixture.file_size, save_original_format=fixture.published_names
    )
    cases = write_expected(folder)
    if fixture.model_type == "llama":
        check_rotary_matters(folder, cases, config.rope_parameters)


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
    write_cases(MODELS / f"{name}_expected.json", cases, model=hub_name, revision=folder.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    small = commands.add_parser("small", help="the small random models, each with its expected.json")
    small.add_argument("--only", nargs="+", choices=FIXTURES, default=list(FIXTURES))
    commands.add_parser("published", help="the expected values of two models from the hub")
    commands.add_parser("expected", help="expected.json for a Hugging Face folder").add_argument(
        "folder", type=Path
    )
    arguments = parser.parse_args()

    if arguments.command == "small":
        for name in arguments.only:
            write_small_model(name)
    elif arguments.command == "published":
        for name, (hub_name, texts) in PUBLISHED.items():
            write_published(name, hub_name, texts)
    else:
        write_expected(arguments.folder)


if __name__ == "__main__":
    main()
