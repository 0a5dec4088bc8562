#!/usr/bin/env python3
"""Measures infer_dist's log-probability error against float32 transformers, at each rank count.

The model is converted to HDF5. Each request scores its prompt and then decodes greedily, so that both prefill
and decode are measured, and transformers is given the same tokens. It fails when the mean absolute error is
over twice that of transformers in the same dtype (in float32: when any error is over 1e-3), when a greedy
token is not the likeliest within rounding, or when --enforce-eager changes a byte of the results.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoConfig

import program
from reference_model import ReferenceModel, peer_attention
from sample_prompts import PromptSource

# These lengths fall just below and just above the usual page and tile sizes.
PROMPT_LENGTHS = [1, 2, 7, 15, 16, 17, 31, 33, 50, 63, 64, 65, 100, 129, 200, 300]
FLOAT32_TOLERANCE = 1e-3


@dataclass
class Job:
    ranks: int
    tokens: list[list[int]]  # per request: the prompt, then what was generated
    logprobs: list[list[float]]  # per request: of each token after the first
    eager_is_same: bool


def run_jobs(arguments: argparse.Namespace, flags: list[str], scratch: Path) -> list[Job]:
    config = AutoConfig.from_pretrained(arguments.model).get_text_config()
    positions = getattr(config, "max_position_embeddings", 2048)
    source = PromptSource(arguments.model, config.vocab_size)
    prompts = [source.draw(min(length, positions - arguments.steps)) for length in PROMPT_LENGTHS]
    requests, checkpoint = scratch / "requests.jsonl", scratch / "checkpoint"
    program.write_greedy_requests(
        requests, prompts, arguments.steps, echo=True, logprobs=0, return_token_ids=True
    )
    program.run([arguments.program, "convert", "--model", arguments.model, "--output", checkpoint])

    jobs = []
    for ranks in arguments.ranks:
        replayed, eager = scratch / f"replayed-{ranks}.jsonl", scratch / f"eager-{ranks}.jsonl"
        for results, mode in ((replayed, []), (eager, ["--enforce-eager"])):
            command = program.job_command(arguments.program, ranks, checkpoint, requests, results)
            program.run([*command, "--dtype", arguments.dtype, *mode, *flags], arguments.verbose)
        job = Job(ranks, [], [], replayed.read_bytes() == eager.read_bytes())
        for prompt, completion in zip(prompts, program.read_completions(replayed), strict=True):
            choice = completion["choices"][0]
            generated, logprobs = choice["token_ids"], choice["logprobs"]["token_logprobs"]
            if (len(generated), len(logprobs)) != (arguments.steps, len(prompt) + arguments.steps):
                raise SystemExit(
                    f"{len(prompt)} tokens in and {arguments.steps} out gave "
                    f"{len(generated)} token ids and {len(logprobs)} log-probabilities"
                )
            job.tokens.append(prompt + generated)
            job.logprobs.append(logprobs[1:])
        jobs.append(job)
    return jobs


def split(rows: list[list[float]], steps: int) -> dict[str, torch.Tensor]:
    return {
        "prompt": torch.tensor([value for row in rows for value in row[:-steps]]),
        "generated": torch.tensor([value for row in rows for value in row[-steps:]]),
    }


def check(job: Job, steps: int, precise: ReferenceModel, peer: ReferenceModel | None) -> bool:
    """Prints a line for each check. Comparisons are written so that a NaN fails them."""
    scores = [precise.score(tokens) for tokens in job.tokens]
    truth = split([score.given for score in scores], steps)
    ours = split(job.logprobs, steps)
    theirs = split([peer.score(tokens).given for tokens in job.tokens], steps) if peer else None

    checks = []
    rounding = FLOAT32_TOLERANCE
    for part in truth:
        error = (ours[part] - truth[part]).abs()
        line = f"{len(error)} {part} tokens: mean error {error.mean():.2e}, max {error.max():.2e}"
        if theirs is None:
            checks.append((line, error.max() <= FLOAT32_TOLERANCE))
            continue
        peer_error = (theirs[part] - truth[part]).abs()
        line += f"; transformers {peer_error.mean():.2e}, max {peer_error.max():.2e}"
        checks.append(
            (f"{line}; ratio {error.mean() / peer_error.mean():.2f}", error.mean() <= 2 * peer_error.mean())
        )
        rounding = max(rounding, 2 * float(peer_error.max()))

    # Rounding can swap the two likeliest tokens if their log-probabilities are closer than the error.
    gap = split([score.best for score in scores], steps)["generated"] - truth["generated"]
    line = f"{int((gap > 0).sum())} greedy tokens are not float32's first choice, by at most {gap.max():.2e}"
    checks.append((line, gap.max() <= 2 * rounding))
    checks.append(("--enforce-eager gives the same bytes", job.eager_is_same))

    for line, passed in checks:
        print(f"{'ok  ' if passed else 'FAIL'} -np {job.ranks}: {line}")
    return all(passed for _, passed in checks)


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a Hugging Face folder")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--steps", type=int, default=16, help="tokens to generate for each prompt")
    parser.add_argument("--verbose", action="store_true", help="show the program's log")
    arguments, flags = parser.parse_known_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    # All jobs run first, so that PyTorch holds none of the GPU's memory meanwhile.
    with tempfile.TemporaryDirectory() as scratch:
        jobs = run_jobs(arguments, flags, Path(scratch))

    device = "cuda" if torch.cuda.is_available() else "cpu"
    precise = ReferenceModel(arguments.model, "float32", device)
    peer = (
        None
        if arguments.dtype == "float32"
        else ReferenceModel(arguments.model, arguments.dtype, device, peer_attention(arguments.model))
    )
    print(f"{arguments.model} in {arguments.dtype}, against float32 transformers on {device}")
    verdicts = [check(job, arguments.steps, precise, peer) for job in jobs]
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
