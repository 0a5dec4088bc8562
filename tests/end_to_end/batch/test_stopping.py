"""Signals and the time limit."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness import MODELS, choices_of, finish, greedy_request, read_expected, run, to_lines
from jobs import JOURNAL, MODEL, OUTPUT, journal_lines, named_pipe, record, started_job, wait_until

CASES = read_expected(MODELS / "llama/expected.json")["cases"]
REQUESTS = [greedy_request(case) for case in CASES]
PIPED_JOB = [*MODEL, "-i", "pipe", "-o", OUTPUT]
JOB = [*MODEL, "-i", "requests.jsonl", "-o", OUTPUT]


def has_open(process_id, name):
    for descriptor in Path(f"/proc/{process_id}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # the process has closed it since
            if descriptor.samefile(name):
                return True
    return False


def check_a_rerun_completes(done):
    assert (record()["state"], record()["counts"]["requests"]) == ("stopped", done)
    assert not OUTPUT.exists()
    Path("requests.jsonl").write_text(to_lines(REQUESTS))
    assert (f"resuming: {done} of" in run(*JOB).stderr) == (done > 0)
    results = choices_of(OUTPUT.read_text())
    assert [choices[0]["token_ids"] for choices in results] == [case["greedy"] for case in CASES]
    assert record()["state"] == "complete"


@pytest.mark.parametrize(
    ("name", "ranks", "victim", "layout"),
    [
        ("SIGUSR1", None, 0, []),
        ("SIGINT", None, 0, []),
        ("SIGTERM", 2, 0, []),
        ("SIGUSR1", 4, 3, ["-pp", 2, "-dp", 2]),
    ],
)
def test_a_signal_stops_the_job(name, ranks, victim, layout):
    with named_pipe() as pipe, started_job(*PIPED_JOB, *layout, ranks=ranks) as (process, ids):
        pipe.write(to_lines(REQUESTS[:3]))
        wait_until(lambda: journal_lines() == 3, process)
        os.kill(ids[victim], signal.Signals[name])
        log = finish(process, 75).stderr
    assert f"stopping because of {name} to rank {victim}" in log
    assert "error" not in log
    check_a_rerun_completes(3)


@pytest.mark.serial
def test_the_time_limit_stops_the_job():
    with named_pipe():
        assert "because of the time limit" in run(*PIPED_JOB, "--time-limit", "0:01", status=75).stderr
    assert not JOURNAL.exists()
    Path("requests.jsonl").write_text(to_lines(REQUESTS))
    run(*JOB, "--time-limit", "1-0")


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_job_that_is_still_starting_stops(ranks):
    with named_pipe() as pipe, started_job(*PIPED_JOB) as (process, _):
        pipe.write(to_lines(REQUESTS[:2]))
        wait_until(lambda: journal_lines() == 2, process)
        process.kill()
    assert record()["state"] == "unfinished"

    # The start cannot get to the weights, since the pipe for its graph is full.
    Path("requests.jsonl").write_text(to_lines(REQUESTS))
    with named_pipe("graph") as graph:
        os.set_blocking(graph.fileno(), False)
        os.write(graph.fileno(), bytes(1 << 20))
        with started_job(*JOB, "--dump-graph", "graph", ranks=ranks) as (process, ids):
            wait_until(lambda: has_open(ids[0], "graph"), process)
            os.kill(ids[-1], signal.SIGUSR1)
            assert "loaded the weights" not in finish(process, 75).stderr
    check_a_rerun_completes(2)


def test_a_signal_still_ends_a_command_with_nothing_to_save():
    with started_job("bench", *MODEL, "--num-prompts", 100000, "--input-len", 8) as (process, _):
        process.stderr.readline()
        process.terminate()
        finish(process, -signal.SIGTERM)
