#!/usr/bin/env python3
"""Prints a model's perplexity on a text, with and without FP8 weights and an FP8 KV cache, as Markdown."""

import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program

WEIGHTS, CACHE = ["--quantization", "fp8"], ["--kv-cache-dtype", "fp8"]
VARIANTS = {"Nothing": [], "Weights and activations": WEIGHTS, "KV cache": CACHE, "Both": WEIGHTS + CACHE}


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--text", type=Path, required=True, help="a file in UTF-8")
    parser.add_argument("--passages", type=int, default=16, help="spread evenly over it")
    parser.add_argument("--characters", type=int, default=4000, help="of each")
    arguments, flags = parser.parse_known_args()
    text = arguments.text.read_text(encoding="utf-8")
    if arguments.passages < 2 or not 0 < arguments.passages * arguments.characters <= len(text):
        parser.error(f"it needs at least two passages, within the text's {len(text)} characters")

    with tempfile.TemporaryDirectory() as scratch:
        requests, results = Path(scratch, "requests.jsonl"), Path(scratch, "results.jsonl")
        with requests.open("w", encoding="utf-8") as file:
            for index in range(arguments.passages):
                prompt = text[index * len(text) // arguments.passages :][: arguments.characters]
                print(json.dumps({"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 0}), file=file)
        command = program.job_command(arguments.program, 1, arguments.model, requests, results)
        print("| In FP8 | Tokens | Perplexity | Change | Standard error |\n|---|---|---|---|---|")
        exact: list[float] = []
        for name, variant in VARIANTS.items():
            program.run([*command, "--overwrite", *flags, *variant])
            passages = [
                body["choices"][0]["logprobs"]["token_logprobs"][1:]
                for body in program.read_completions(results)
            ]
            tokens = sum(map(len, passages))
            losses = [-sum(passage) / (tokens / len(passages)) for passage in passages]
            exact = exact or losses
            changes = [loss - before for loss, before in zip(losses, exact, strict=True)]
            change, error = (
                math.expm1(statistics.mean(changes)),
                statistics.stdev(changes) / len(changes) ** 0.5,
            )
            perplexity = math.exp(statistics.mean(losses))
            print(f"| {name} | {tokens:,} | {perplexity:.3f} | {change:+.2%} | {error:.2%} |", flush=True)


if __name__ == "__main__":
    main()
