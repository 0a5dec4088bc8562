"""A rank that fails in any way ends the job and is named; one that is slow or kept waiting does not."""

import json
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import PATIENCE, PROGRAM, TINY, finish, from_lines, mpirun, only_error, run, start
from watched_job import long_requests, text_of, wait_until, watched_job

pytestmark = pytest.mark.serial

HOST = socket.gethostname()
DEADLINE = 2
BEYOND_THE_DEADLINE = 1.25 * DEADLINE


@pytest.fixture(scope="session")
def fault_on(faults):
    """The variables that give a rank one of the faults in faults.c."""
    return lambda rank, fault: {"FAULTS": faults, "FAULTY_RANK": str(rank), "FAULT": fault}


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_is_named_at_once(victim):
    with watched_job(3, deadline=3600) as job:
        job.wait_for_results()
        job.send(victim, signal.SIGKILL)
        (error,) = job.errors_once_ended(but=victim)
    assert error.startswith(f"rank {victim} on {HOST} died")


@pytest.mark.parametrize("victim", [0, 2])
def test_a_stopped_rank_is_named_and_ends_when_it_wakes(victim):
    with watched_job(3) as job:
        job.wait_for_results()
        job.send(victim, signal.SIGSTOP)
        (error,) = job.errors_once_ended(but=victim)
        assert error.startswith(f"rank {victim} on {HOST} gave no sign of life")
        job.send(victim, signal.SIGCONT)
        assert job.errors_once_ended() == [error]


def test_mpirun_ends_a_stopped_rank():
    note_id = ["sh", "-c", 'echo $$ > "$OMPI_COMM_WORLD_RANK.pid" && exec "$@"', "sh"]
    flags = ["--model", TINY, "--device", "cpu", "-i", "-", "--distributed-timeout-seconds", DEADLINE]
    with start([*mpirun(2), *note_id, PROGRAM, *flags]) as process:
        assert any("loaded the weights" in line for line in process.stderr)
        os.kill(int(text_of("1.pid")), signal.SIGSTOP)
        assert f"rank 1 on {HOST} gave no sign" in only_error(finish(process, 1, long_requests(1)).stderr)


@pytest.mark.parametrize(("victim", "fault"), [(0, "sleep"), (1, "sleep"), (1, "spin")])
def test_a_rank_whose_main_thread_stalls_is_named(fault_on, victim, fault):
    with watched_job(2, env=fault_on(victim, fault)) as job:
        job.wait_for_results()
        job.send(victim, signal.SIGUSR2)
        (error,) = job.errors_once_ended()
    assert error.startswith(f"rank {victim} on {HOST} stalled")


@pytest.mark.parametrize("victim", [0, 2, 3])
def test_a_stall_is_named_among_stages_and_replicas(fault_on, victim):
    with watched_job(4, "-pp", 2, "-dp", 2, env=fault_on(victim, "sleep")) as job:
        job.wait_for_results()
        job.send(victim, signal.SIGUSR2)
        (error,) = job.errors_once_ended()
    assert error.startswith(f"rank {victim} on {HOST} stalled")


@pytest.mark.parametrize(("fault", "ranks"), [("hung-write", None), ("hung-write", 1), ("hung-read", None)])
def test_a_single_rank_whose_disk_hangs_is_ended_and_can_go_on(faults, fault, ranks):
    Path("requests.jsonl").write_text(long_requests(3))
    job = ["--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl"]
    faulty = ["env", f"LD_PRELOAD={faults}", f"FAULT={fault}", PROGRAM, "--distributed-timeout-seconds", 1]
    with start([*(mpirun(ranks) if ranks else []), *faulty, *job]) as process:
        assert only_error(finish(process, 1).stderr).startswith(f"error: rank 0 on {HOST} stalled")
    run(*job)
    assert len(from_lines(text_of("results.jsonl"))) == 3


def test_a_single_rank_may_wait_for_its_input_and_for_a_pager():
    flags = ["--model", TINY, "--device", "cpu", "-i", "-", "--distributed-timeout-seconds", 1]
    request = {"prompt": [1], "max_tokens": 1, "metadata": "x" * 200_000}  # whose result overfills a pipe
    with start([PROGRAM, *flags]) as process:
        assert any("loaded the weights" in line for line in process.stderr)
        time.sleep(1.25)
        print(json.dumps(request), file=process.stdin)
        process.stdin.close()
        first = process.stdout.read(1)
        time.sleep(1.25)
        assert from_lines(first + process.stdout.read())[0]["metadata"] == request["metadata"]
        assert process.wait(PATIENCE) == 0, process.stderr.read()


def test_a_rank_without_memory_is_named(fault_on):
    with watched_job(3, deadline=3600, env=fault_on(1, "memory")) as job:
        job.wait_for_results()
        job.send(1, signal.SIGUSR2)
        assert job.errors_once_ended() == [f"rank 1 on {HOST}: out of host memory"]


def test_the_self_test_finds_a_wrong_sum(fault_on):
    with watched_job(2, env=fault_on(1, "wrong-sum")) as job:
        (error,) = job.errors_once_ended()
    assert error.startswith(f"rank 1 on {HOST}: the self-test of MPI failed: all-reduce gave")
    assert not Path("results.jsonl.meta.json").exists()


def test_a_slow_load_is_no_stall(fault_on):
    with watched_job(2, deadline=1, env=fault_on(0, "slow-disk")) as job:
        job.wait_for_results()
    assert float(re.search(r"loaded the weights in ([\d.]+) s", job.logs())[1]) > 1


def test_all_ranks_end_when_the_first_stops_a_load(fault_on):
    with watched_job(2, deadline=3600, env=fault_on(0, "slow-disk")) as job:
        wait_until(lambda: "defaults:" in job.logs(), job.logs)
        job.send(1, signal.SIGUSR1)
        assert job.codes(job.ranks) == [75, 75], job.logs()
    assert "error" not in job.logs()


def test_a_slow_prefill_is_no_stall():
    sizes = {"hidden_size": 1024, "intermediate_size": 1 << 14, "num_hidden_layers": 2}
    sizes["max_position_embeddings"] = 1 << 16
    Path("config.json").write_text(json.dumps(json.loads((TINY / "config.json").read_text()) | sizes))
    flags = ["--model", ".", "--load-format", "dummy", "--device", "cpu", "--distributed-timeout-seconds", 1]
    length, seconds = 1000, 0
    while seconds <= 1:  # however fast the machine is
        one_step = ["--input-len", length, "--output-len", 1, "--max-num-batched-tokens", length]
        result = run("bench", *flags, *one_step, ranks=2, env={"OMP_NUM_THREADS": "1"})
        length, seconds = 2 * length, json.loads(result.stdout)["seconds"]
    assert json.loads(result.stdout)["steps"] == 1


@pytest.mark.parametrize("flag", ["-tp", "-dp"])
def test_a_silent_pipe_and_a_suspended_job_are_no_stall(flag):
    os.mkfifo("pipe")
    with watched_job(2, "-i", "pipe", flag, 2) as job:
        time.sleep(BEYOND_THE_DEADLINE)  # without a writer
        with open("pipe", "w", opener=lambda name, _: os.open(name, os.O_RDWR)) as pipe:
            print(long_requests(1), end="", file=pipe, flush=True)
            job.wait_for_results()
            time.sleep(BEYOND_THE_DEADLINE)
            for rank in job.ranks:
                job.send(rank, signal.SIGSTOP)
            time.sleep(BEYOND_THE_DEADLINE)
            for rank in job.ranks:
                job.send(rank, signal.SIGCONT)
            print(long_requests(1), end="", file=pipe, flush=True)
            job.wait_for_results(2)
        assert job.codes(job.ranks) == [0, 0], job.logs()


@pytest.mark.parametrize("flag", ["-tp", "-dp"])
def test_a_blocked_output_is_no_stall(flag):
    Path("requests.jsonl").write_text(long_requests(300))  # whose results overfill a pipe
    os.mkfifo("pipe")
    into_the_pipe = ["sh", "-c", 'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then exec > pipe; fi; exec "$@"', "sh"]
    flags = ["--model", TINY, "--device", "cpu", "-i", "requests.jsonl", "--distributed-timeout-seconds", 1]
    flags += [flag, 2]
    with start([*mpirun(2), *into_the_pipe, PROGRAM, *flags]) as process, Path("pipe").open() as pipe:
        first = pipe.readline()
        time.sleep(2 * DEADLINE)
        assert len(from_lines(first + pipe.read())) == 300
        finish(process)


def test_copies_that_srun_did_not_join_are_refused():
    job = ["--model", TINY, "--device", "cpu", "--prompt", "Hi", "--max-tokens", 1]
    copies = {"SLURM_STEP_NUM_TASKS": "4"}
    assert "srun --mpi=pmix" in only_error(run(*job, env=copies, status=2).stderr)
    run(*job, env=copies, ranks=1)  # mpirun starts its own daemons with srun
    run(*job, env=copies | {"SLURM_PTY_PORT": "1"})
