#!/usr/bin/env python3
"""Compares the CPU backend's decode speed for one sequence with that of float32 transformers.

Both get the cores that this process may use, so choose them with taskset. They take turns, and the medians
are printed as one JSON object.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program
from reference_model import ReferenceModel


def transformers_rate(model: ReferenceModel, input_len: int, output_len: int) -> float:
    """Tokens a second from the first generated token to the last, so that the prefill is left out."""
    prompt = random.Random(0).choices(range(model.vocabulary), k=input_len)
    times = [time.perf_counter() for _ in itertools.islice(model.greedy_steps(prompt), output_len)]
    return (output_len - 1) / (times[-1] - times[0])


def infer_dist_rate(arguments: argparse.Namespace, flags: list[str]) -> float:
    command = [
        arguments.program,
        "bench",
        "--model",
        arguments.model,
        "--device",
        "cpu",
        "--num-prompts",
        "1",
    ]
    lengths = ["--input-len", str(arguments.input_len), "--output-len", str(arguments.output_len)]
    bench = subprocess.run([*command, *lengths, *flags], capture_output=True, text=True)
    if bench.returncode != 0:
        raise SystemExit(f"{bench.stderr}infer_dist bench exited with {bench.returncode}")
    return float(json.loads(bench.stdout)["decode_tokens_per_second"])


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name"
    )
    parser.add_argument("--input-len", type=int, default=32)
    parser.add_argument("--output-len", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    if arguments.output_len < 2 or arguments.repeats < 1:
        parser.error("a rate needs an --output-len of 2 or more, and one repeat or more")

    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    model = ReferenceModel(arguments.model, attention="sdpa")
    transformers_rate(model, arguments.input_len, 4)  # warms it up
    ours, theirs = [], []
    for _ in range(arguments.repeats):
        ours.append(infer_dist_rate(arguments, flags))
        theirs.append(transformers_rate(model, arguments.input_len, arguments.output_len))

    figures = {
        "cores": cores,
        "infer_dist_decode_tokens_per_second": round(statistics.median(ours), 1),
        "transformers_decode_tokens_per_second": round(statistics.median(theirs), 1),
        "ratio": round(statistics.median(ours) / statistics.median(theirs), 2),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
