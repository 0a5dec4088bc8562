"""Helpers for tests that interrupt a batch job. The job's files are in the current folder."""

import contextlib
import json
import os
import re
import time
from pathlib import Path

import numpy as np

from harness import MODELS, PATIENCE, PROGRAM, finish, from_lines, mpirun, run, start, to_lines

MODEL = ["--model", MODELS / "llama", "--device", "cpu"]
OUTPUT = Path("results.jsonl")
JOURNAL = Path("results.jsonl.partial")


def record():
    return json.loads(Path("results.jsonl.meta.json").read_text())


def journal_lines():
    try:
        return JOURNAL.read_bytes().count(b"\n")
    except FileNotFoundError:
        return 0


def without_checksums(journal):
    """Removes each journal line's checksum, which leaves the line as the output has it."""
    return re.sub(rb',"checksum":"\w+"}$', b"}", journal, flags=re.M)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None or condition(), process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def started_job(*arguments, ranks=None, **settings):
    """Starts a job. Yields its process, which is mpirun if `ranks` is given, and the ranks' process ids."""
    if not ranks:
        with start([PROGRAM, *arguments], **settings) as process:
            yield process, [process.pid]
        return
    files = [Path(f"{rank}.pid") for rank in range(ranks)]
    for file in files:
        file.write_text("")
    note_id = ["sh", "-c", 'echo $$ > "$OMPI_COMM_WORLD_RANK.pid" && exec "$@"', "sh"]
    with start([*mpirun(ranks), *note_id, PROGRAM, *arguments], **settings) as process:
        wait_until(lambda: all(file.read_text().endswith("\n") for file in files), process)
        yield process, [int(file.read_text()) for file in files]


@contextlib.contextmanager
def named_pipe(name="pipe"):
    """Opens an input that keeps a job waiting. Stdin will not do: Open MPI 5 closes it to end a job."""
    os.mkfifo(name)
    with open(name, "w", buffering=1, opener=lambda path, _: os.open(path, os.O_RDWR)) as pipe:
        yield pipe
    Path(name).unlink()


def check_same_results(text, expected):
    """Results must be equal except for the rounding of log-probabilities, which batch and layout change."""

    def split(lines):
        numbers = []
        return [json.loads(line, parse_float=numbers.append) for line in lines.splitlines()], numbers

    (results, numbers), (expected_results, expected_numbers) = split(text), split(expected)
    assert results == expected_results
    assert np.abs(np.array(numbers, float) - np.array(expected_numbers, float)).max() < 1e-3


def check_long_samples_go_on(model, count, ranks_of_rerun=None):
    """Stops a job in the middle of sampled requests, which must end as they do in one run."""
    # Neighbouring requests differ much in length, so some are well under way whenever the signal comes.
    requests = [
        {"prompt": [5, 9, index], "max_tokens": 100 + index * 53 % 150, "ignore_eos": True, "temperature": 1}
        | [{"logprobs": 0, "echo": True}, {"top_p": 0.9}, {"n": 2}][index % 3]
        for index in range(count)
    ]
    Path("requests.jsonl").write_text(to_lines(requests))
    flags = [*model, "--max-num-seqs", 8, "-i", "requests.jsonl"]
    with started_job(*flags, "-o", OUTPUT) as (process, _):
        wait_until(lambda: journal_lines() > 0, process)
        process.terminate()
        finish(process, 75)
    done = {result["line"] for result in from_lines(JOURNAL.read_text())}
    interrupted = [index for index in range(count) if index + 1 not in done][:8]
    assert "generated tokens from an earlier run" in run(*flags, "-o", OUTPUT, ranks=ranks_of_rerun).stderr
    # Compare only the interrupted requests: among all the draws, rounding would sooner or later tip a tie.
    resumed, whole = OUTPUT.read_text().split("\n"), run(*flags).stdout.split("\n")
    check_same_results(*("\n".join(lines[index] for index in interrupted) for lines in [resumed, whole]))
