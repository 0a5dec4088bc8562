#!/usr/bin/env python3
"""Times a whole batch job of random prompts, and prints its figures as one JSON object."""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program


def write_requests(path: Path, arguments: argparse.Namespace) -> None:
    if arguments.text:
        from text_requests import write_text_requests  # which alone needs the tokenizers library

        lengths = arguments.input_len, arguments.shared_prefix_len, arguments.output_len
        write_text_requests(path, arguments.text, arguments.num_prompts, *lengths, **arguments.fields)
        return
    generator = random.Random(0)
    prefix = generator.choices(range(arguments.vocabulary), k=arguments.shared_prefix_len)
    prompts = (
        prefix + generator.choices(range(arguments.vocabulary), k=arguments.input_len - len(prefix))
        for _ in range(arguments.num_prompts)
    )
    program.write_greedy_requests(path, prompts, arguments.output_len, **arguments.fields)


def output_lengths(results: Path, arguments: argparse.Namespace) -> list[int]:
    """Exits unless the job did the work that was asked for."""
    lengths = []
    for line, completion in enumerate(program.read_completions(results), 1):
        usage, (choice,) = completion["usage"], completion["choices"]
        whole = usage["completion_tokens"] == arguments.output_len or choice["finish_reason"] == "stop"
        if usage["prompt_tokens"] != arguments.input_len or not whole:
            raise SystemExit(f"result {line} has the wrong token counts: {usage}")
        lengths.append(usage["completion_tokens"])
    if len(lengths) != arguments.num_prompts:
        raise SystemExit(f"{arguments.num_prompts} requests gave {len(lengths)} results")
    return lengths


def reported_rate(log: str) -> float | None:
    """The output tokens a second in the job's closing line, which leaves out the start-up."""
    closing = re.search(r"generated \d+ tokens in [\d.]+ s: ([\d.]+) tokens/s", log)
    return float(closing[1]) if closing else None


def cached_tokens(log: str) -> int:
    """The job names them only if there are any."""
    closing = re.search(r"took (\d+) prompt tokens from the prefix cache", log)
    return int(closing[1]) if closing else 0


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--input-len", type=int, default=1000)
    parser.add_argument("--output-len", type=int, default=1000)
    parser.add_argument("--num-prompts", type=int, default=1500)
    parser.add_argument("--vocabulary", type=int, default=2048, help="prompts use token ids below this")
    parser.add_argument(
        "--shared-prefix-len", type=int, default=0, help="of each prompt, the tokens that all begin with"
    )
    parser.add_argument(
        "--text",
        type=Path,
        metavar="TOKENIZER_JSON",
        help="text prompts, temperature 0.8, top-p 0.95 and four stop strings, instead of token ids and "
        "greedy decoding. Tokens that a stop saves are not counted. The model must have this tokenizer: for "
        "random weights, write one beside config.json with scripts/make_random_tokenizer.py, and make a "
        "checkpoint of both with `infer_dist convert --load-format dummy`",
    )
    parser.add_argument("--fields", type=json.loads, default={}, help="a JSON object to add to each request")
    arguments, flags = parser.parse_known_args()
    if not 0 <= arguments.shared_prefix_len <= arguments.input_len:
        parser.error("--shared-prefix-len must be from 0 to --input-len")

    with tempfile.TemporaryDirectory() as scratch:
        requests, results = Path(scratch, "requests.jsonl"), Path(scratch, "results.jsonl")
        write_requests(requests, arguments)
        command = program.job_command(arguments.program, arguments.ranks, arguments.model, requests, results)
        start = time.monotonic()
        log = program.run([*command, *flags], show_log=True)
        seconds = time.monotonic() - start
        lengths = output_lengths(results, arguments)

    figures = {
        "requests": arguments.num_prompts,
        "input_len": arguments.input_len,
        "output_len": arguments.output_len,
        "shared_prefix_len": arguments.shared_prefix_len,
        "stopped_early": sum(length < arguments.output_len for length in lengths),
        "cached_tokens": cached_tokens(log),
        "process_seconds": round(seconds, 2),
        "process_output_tokens_per_second": round(sum(lengths) / seconds, 1),
        "job_output_tokens_per_second": reported_rate(log),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
