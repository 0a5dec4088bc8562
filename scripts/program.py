"""Runs infer_dist from Python, as a user would from a shell."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Use it with parse_known_args, and pass the arguments that it does not know on to infer_dist."""
    parser = argparse.ArgumentParser(
        description=description, epilog="Other flags are passed on to infer_dist.", allow_abbrev=False
    )
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).resolve().parent.parent / "build/infer_dist"
    )
    return parser


def environment() -> dict[str, str]:
    return {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # Fixes the results' creation time, so that two runs can have the same bytes.
        "SOURCE_DATE_EPOCH": "1",
        **os.environ,
    }


def run(command: Sequence[object], show_log: bool = False) -> str:
    """Runs the command and returns its stderr. If the command fails, prints its stderr and exits."""
    words = [str(word) for word in command]
    log = ""
    with subprocess.Popen(
        words, env=environment(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
    ) as process:
        for line in process.stderr or ():
            log += line
            if show_log:
                sys.stderr.write(line)
    if process.returncode != 0:
        raise SystemExit(f"{'' if show_log else log}{shlex.join(words)} exited with {process.returncode}")
    return log


def job_command(program: Path, ranks: int, model: Path | str, requests: Path, results: Path) -> list[object]:
    launcher = ["mpirun", "--oversubscribe", "-np", ranks]
    return [*launcher, program, "--model", model, "-i", requests, "-o", results]


def write_greedy_requests(path: Path, prompts: Iterable[list[int]], tokens: int, **fields: object) -> None:
    """Each request asks for exactly `tokens` tokens."""
    with path.open("w", encoding="utf-8") as file:
        for prompt in prompts:
            request = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, **fields}
            print(json.dumps(request), file=file)


def read_completions(path: Path) -> Iterator[Json]:
    """Yields the response body of each result. Exits at the first result that is an error."""
    with path.open(encoding="utf-8") as file:
        for line in file:
            result = json.loads(line)
            if result["error"] is not None:
                raise SystemExit(f"request {result['custom_id']} failed: {result['error']}")
            yield result["response"]["body"]
