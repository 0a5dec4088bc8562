"""Batch jobs that tests interrupt, in the current folder."""

import contextlib
import json
import os
import time
from pathlib import Path

from harness import MODELS, PATIENCE, PROGRAM, mpirun, start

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


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None or condition(), process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def started_job(*arguments, ranks=None, **settings):
    """The program or its mpirun, and the process ids of the ranks."""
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
    """An input that keeps its job waiting. Open MPI 5 would close standard input when it ends a job."""
    os.mkfifo(name)
    with open(name, "w", buffering=1, opener=lambda path, _: os.open(path, os.O_RDWR)) as pipe:
        yield pipe
    os.unlink(name)
