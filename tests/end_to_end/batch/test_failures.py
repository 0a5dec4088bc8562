"""Jobs in which requests, ranks or the disk fail."""

import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import (
    MODELS,
    PATIENCE,
    choices_of,
    finish,
    from_lines,
    greedy_request,
    mpirun_mixes_streams,
    only_error,
    read_expected,
    run,
    to_lines,
)
from jobs import MODEL, journal_lines, named_pipe, record, started_job, wait_until

JOB = [*MODEL, "-i", "-", "-o", "results.jsonl"]
CASES = read_expected(MODELS / "llama/expected.json")["cases"]
REQUESTS = [greedy_request(case) for case in CASES]
BAD_LINES = {
    '{"prompt": [1, 2': "invalid_json",
    '{"prompt": []}': "invalid_request",
    '{"prompt": [211]}': "invalid_request",
    '{"messages": [{"role": "user", "content": "Hi"}]}': "unsupported_request",
    json.dumps({"prompt": [1] * 256}): "context_length_exceeded",
}


@pytest.mark.parametrize("ranks", [None, 2])
def test_bad_lines_get_errors_and_the_rest_run(ranks):
    lines = "".join(to_lines([good]) + bad + "\n" for good, bad in zip(REQUESTS, BAD_LINES, strict=False))
    run(*JOB, stdin=lines, ranks=ranks)
    results = from_lines(Path("results.jsonl").read_text())
    assert [result["error"]["code"] for result in results[1::2]] == list(BAD_LINES.values())
    assert [result["response"]["body"]["choices"][0]["token_ids"] for result in results[::2]] == [
        case["greedy"] for case in CASES[: len(BAD_LINES)]
    ]
    assert record()["counts"]["failed"] == len(BAD_LINES)


@pytest.mark.parametrize("ranks", [None, 2])
def test_only_bad_lines_give_exit_code_3(ranks):
    for _ in ["first run", "complete already"]:
        run(*JOB, stdin="\n".join(BAD_LINES), ranks=ranks, status=3)
        assert len(from_lines(Path("results.jsonl").read_text())) == len(BAD_LINES)


@contextlib.contextmanager
def half_done_job(pipe=None, **settings):
    """Two ranks that have answered three requests and wait for more: mpirun, and their process ids."""
    job = [*MODEL, "-i", pipe.name, "-o", "results.jsonl"] if pipe else JOB
    with started_job(*job, ranks=2, **settings) as (process, ranks):
        print(to_lines(REQUESTS[:3]), end="", file=pipe or process.stdin, flush=True)
        wait_until(lambda: journal_lines() == 3, process)
        yield process, ranks


def check_a_rerun_completes(ranks):
    assert not Path("results.jsonl").exists()
    assert record()["state"] in ["unfinished", "stopped"]  # mpirun sends SIGTERM to the ranks that are left
    assert "resuming: 3 of 6" in run(*JOB, stdin=to_lines(REQUESTS), ranks=ranks).stderr
    results = choices_of(Path("results.jsonl").read_text())
    assert [choices[0]["token_ids"] for choices in results] == [case["greedy"] for case in CASES]
    assert record()["state"] == "complete"
    assert not Path("results.jsonl.partial").exists()


@pytest.mark.parametrize(("victim", "ranks_of_rerun"), [(0, 2), (1, 3)])
def test_a_killed_rank_ends_the_job_and_a_rerun_completes_it(victim, ranks_of_rerun):
    with named_pipe() as pipe, half_done_job(pipe) as (process, ranks):
        os.kill(ranks[victim], signal.SIGKILL)
        assert process.wait(PATIENCE) != 0
    check_a_rerun_completes(ranks_of_rerun)


def test_an_output_that_cannot_grow_names_the_cause_and_loses_nothing():
    with half_done_job() as (process, ranks):
        limit = Path("results.jsonl.partial").stat().st_size + 10  # which tears the next line
        resource.prlimit(ranks[0], resource.RLIMIT_FSIZE, (limit, limit))
        message = only_error(finish(process, 1, to_lines(REQUESTS[3:])).stderr)
    assert "results.jsonl.partial: File too large" in message
    check_a_rerun_completes(None)


@pytest.mark.parametrize("has_flock", [True, False])
def test_a_second_job_on_the_same_output_is_refused(has_flock):
    env = {}
    if not has_flock:
        source = "#include <errno.h>\nint flock(int file, int how) { errno = ENOSYS; return -1; }"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "no_flock.so"], input=source, text=True, check=True
        )
        env |= {"LD_PRELOAD": str(Path("no_flock.so").resolve())}
    with half_done_job(env=env) as (process, ranks):
        log = run(*JOB, "--overwrite", stdin=to_lines(REQUESTS), env=env, status=2).stderr
        assert f"another job (process {ranks[0]} on {socket.gethostname()}" in only_error(log)
        assert ("waiting to see" in log) != has_flock
        finish(process, stdin=to_lines(REQUESTS[3:]))
    assert len(choices_of(Path("results.jsonl").read_text())) == len(REQUESTS)


def test_a_full_or_closed_standard_output_names_the_cause():
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full, os.fdopen(writer, "w") as closed:
        for stream, cause in [(full, "No space left"), (closed, "Broken pipe")]:
            result = run(*MODEL, "-i", "-", stdin=to_lines(REQUESTS), stdout=stream, status=1)
            assert cause in only_error(result.stderr)


def test_only_results_that_mpirun_could_damage_get_a_warning():
    def warns(*flags, ranks):
        return "--output :raw" in run(*MODEL, *flags, stdin=to_lines(REQUESTS), ranks=ranks).stderr

    assert warns("--prompt", "[1]", "--max-tokens", 1, ranks=2) == mpirun_mixes_streams()
    assert not warns("-i", "-", ranks=None)
    assert not warns("-i", "-", "-o", "results.jsonl", ranks=2)
