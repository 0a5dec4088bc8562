#!/usr/bin/env python3
"""Times chats with and without drafts, and prints a Markdown table. It needs a trained chat model."""

import json
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program
from sample_prompts import PASSAGE

FIRST, SECOND, THIRD, _ = PASSAGE.split("\n")
CODE = """def mean_by_key(rows, key, value):
    totals, counts = {}, {}
    for row in rows:
        totals[row[key]] = totals.get(row[key], 0) + row[value]
        counts[row[key]] = counts.get(row[key], 0) + 1
    return {name: totals[name] / counts[name] for name in totals}
"""
WORKS = {
    "Editing": [
        f"Correct any spelling mistakes, and give the whole text back:\n\n{FIRST.replace('ie', 'ei')}",
        f"Rewrite this in the present tense:\n\n{SECOND}",
        f"Which sentences say what she counted? Quote them.\n\n{THIRD}",
        f"Add type hints and a docstring to this function:\n\n{CODE}",
    ],
    "Open questions": [
        "Why are there two tides a day?",
        "Write a short story about a lighthouse keeper.",
        "How do I keep basil alive on a windowsill?",
        "Write a Python function that merges two sorted lists.",
    ],
}


def measure(command: list[object]) -> tuple[float, str]:
    """Output tokens a second, and the drafts that were accepted."""
    log = program.run(command)
    closing = re.search(r"generated (\d+) tokens in ([\d.]+) s: (\d+) tokens/s", log)
    if not closing:
        raise SystemExit(f"{log}the job gave no rate")
    tokens, seconds, rate = map(float, closing.groups())
    if 10 * seconds > rate:  # it has more digits
        rate = tokens / seconds
    drafts = re.search(r"^accepted (\d+) of (\d+) draft", log, re.M)
    return rate, f"{drafts[1]} of {drafts[2]}" if drafts else ""


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--draft-model")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--max-num-seqs", type=int, default=1)
    arguments, flags = parser.parse_known_args()
    configs = {"None": {}, "Prompt lookup": {"method": "ngram"}}
    if arguments.draft_model:
        configs["Draft model"] = {"model": arguments.draft_model}

    print("| Work | Drafts | Accepted | Tokens/s | Speed-up | Equal texts |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        requests, results = Path(scratch, "requests.jsonl"), Path(scratch, "results.jsonl")
        job = program.job_command(arguments.program, arguments.ranks, arguments.model, requests, results)
        job += ["--overwrite", "--max-num-seqs", arguments.max_num_seqs, *flags]
        settings = {"max_tokens": arguments.max_tokens, "temperature": arguments.temperature}
        for work, questions in WORKS.items():
            chats = [{"messages": [{"role": "user", "content": text}], **settings} for text in questions]
            requests.write_text("".join(json.dumps(chat) + "\n" for chat in chats), encoding="utf-8")
            for name, config in configs.items():
                rate, accepted = measure(
                    job + (["--speculative-config", json.dumps(config)] if config else [])
                )
                choices = [completion["choices"] for completion in program.read_completions(results)]
                if not config:
                    plain_rate, plain_choices = rate, choices
                equal = sum(own == plain for own, plain in zip(choices, plain_choices, strict=True))
                cells = [
                    work,
                    name,
                    accepted,
                    f"{rate:.2f}",
                    f"{rate / plain_rate:.2f}",
                    f"{equal} of {len(chats)}",
                ]
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
