#!/usr/bin/env python3
"""Times a whole batch job of random token-id prompts, and prints its figures as one JSON object."""

import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program


def check_counts(results: Path, requests: int, prompt_tokens: int, output_tokens: int) -> None:
    usages = [completion["usage"] for completion in program.read_completions(results)]
    if len(usages) != requests:
        raise SystemExit(f"{requests} requests gave {len(usages)} results")
    for line, usage in enumerate(usages, 1):
        if (usage["prompt_tokens"], usage["completion_tokens"]) != (prompt_tokens, output_tokens):
            raise SystemExit(f"result {line} has the wrong token counts: {usage}")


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
    arguments, flags = parser.parse_known_args()
    if not 0 <= arguments.shared_prefix_len <= arguments.input_len:
        parser.error("--shared-prefix-len must be from 0 to --input-len")

    generator = random.Random(0)
    prefix = generator.choices(range(arguments.vocabulary), k=arguments.shared_prefix_len)
    prompts = (
        prefix + generator.choices(range(arguments.vocabulary), k=arguments.input_len - len(prefix))
        for _ in range(arguments.num_prompts)
    )
    with tempfile.TemporaryDirectory() as scratch:
        requests, results = Path(scratch, "requests.jsonl"), Path(scratch, "results.jsonl")
        program.write_greedy_requests(requests, prompts, arguments.output_len)
        command = program.job_command(arguments.program, arguments.ranks, arguments.model, requests, results)
        start = time.monotonic()
        log = program.run([*command, *flags], show_log=True)
        seconds = time.monotonic() - start
        check_counts(results, arguments.num_prompts, arguments.input_len, arguments.output_len)

    figures = {
        "requests": arguments.num_prompts,
        "input_len": arguments.input_len,
        "output_len": arguments.output_len,
        "shared_prefix_len": arguments.shared_prefix_len,
        "cached_tokens": cached_tokens(log),
        "process_seconds": round(seconds, 2),
        "process_output_tokens_per_second": round(arguments.num_prompts * arguments.output_len / seconds, 1),
        "job_output_tokens_per_second": reported_rate(log),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
