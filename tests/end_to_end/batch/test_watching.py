"""The progress line, `status`, and what the record says about a job's command."""

import fcntl
import json
import os
import pty
import re
import shlex
import shutil
import struct
import termios
from pathlib import Path

import pytest

from harness import PROGRAM, ROOT, finish, only_error, run, start, to_lines
from jobs import MODEL, OUTPUT, journal_lines, record, started_job, wait_until

JOB = [*MODEL, "-i", "it's.jsonl", "-o", OUTPUT, "--max-num-seqs", 4]


def write_requests(count):
    good = {"prompt": [5, 9], "max_tokens": 20, "ignore_eos": True}
    Path("it's.jsonl").write_text(to_lines([{"prompt": []}] + [good] * (count - 1)))


def status():
    return json.loads(run("status", OUTPUT, "--json").stdout)


def test_status_follows_a_job_that_is_killed():
    assert "not the output of a job" in only_error(run("status", OUTPUT, status=2).stderr)
    write_requests(100_000)
    with started_job(*JOB) as (process, _):
        wait_until(lambda: journal_lines() > 0 and record()["counts"]["requests"] > 1, process)
        running = status()
        process.kill()
        finish(process, -9)
    assert (running["state"], running["total_requests"]) == ("running", 100_000)
    assert f"process {process.pid} " in running["holder"]
    remaining = 100_000 - running["counts"]["requests"]
    assert running["seconds_left"] == pytest.approx(remaining / running["requests_per_second"])

    text = run("status", OUTPUT).stdout
    assert text.startswith("results.jsonl: interrupted")
    assert re.search(r"elapsed, .* left at that rate\nfailures:\n  line 1: the prompt is empty", text)


def test_the_command_that_status_shows_is_the_job_that_ran():
    write_requests(3)
    run(*JOB, "--temperature", 0.5, "--swap-space", 4)
    assert (record()["inputs"], record()["directory"]) == (
        [str(Path("it's.jsonl").absolute())],
        str(Path.cwd()),
    )
    assert (record()["model_path"], record()["model_commit"]) == (str(MODEL[1]), None)
    command = re.search(r"^command: infer_dist (.*)", run("status", OUTPUT).stdout, re.M)[1]
    assert "is complete already" in run(*shlex.split(command)).stderr
    assert (status()["state"], status()["seconds_left"]) == ("complete", 0)


@pytest.mark.parametrize(
    "fixture, state", [("job_v2_complete", "complete"), ("job_v3", "stopped"), ("job_v4", "stopped")]
)
def test_status_reads_stored_jobs(fixture, state):
    shutil.copytree(ROOT / "tests/fixtures" / fixture, ".", dirs_exist_ok=True)
    assert run("status", OUTPUT).stdout.startswith(f"results.jsonl: {state}")
    assert (status()["state"], status()["counts"]) == (state, record()["counts"])


def test_the_progress_line_shows_both_times_and_fits_its_terminal():
    write_requests(100_000)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with start([PROGRAM, *JOB], stderr=terminal), os.fdopen(screen, "rb", buffering=0) as shown:
        os.close(terminal)
        text = b""
        while not (line := re.search(rb"\r(generating[^\r]* left[^\r]*)\x1b\[K", text)):
            text += shown.read(4096)
    assert re.search(rb"\d+ of 100000 requests, [\d:]+ elapsed, [\d:]+ left", line[1])
    assert len(line[1]) < 80
