"""A rank that is killed or stopped ends a job whose other ranks wait for it in NCCL."""

import signal
import socket

import pytest

from watched_job import watched_job

pytestmark = pytest.mark.usefixtures("one_gpu")

FLAGS = ["--share-gpu", "--max-num-batched-tokens", 64, "--num-gpu-blocks-override", 256]


@pytest.mark.parametrize(
    ("number", "deadline", "cause"),
    [(signal.SIGKILL, 3600, "died"), (signal.SIGSTOP, 20, "gave no sign of life")],
)
def test_gpu_job_ends_when_a_rank_fails(number, deadline, cause):
    # The deadline leaves room for NCCL's start, during which both ranks only wait.
    with watched_job(2, *FLAGS, device="cuda", deadline=deadline) as job:
        job.wait_for_results()
        assert "CUDA Graphs" in job.logs()
        job.send(1, number)
        (error,) = job.errors_once_ended(but=1)
    assert error.startswith(f"rank 1 on {socket.gethostname()} {cause}")
