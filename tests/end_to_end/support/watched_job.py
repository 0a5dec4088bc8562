"""Jobs for the watchdog's tests. A test can signal each rank, and mpirun kills no rank when one fails."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

from harness import PATIENCE, PROGRAM, TINY, mpirun, start, to_lines

# A shell wrapper that records its rank's log, process id and exit code. It outlives the rank, so that mpirun
# sees no failure and kills no other rank.
KEEPER = """
rank=$OMPI_COMM_WORLD_RANK
if [ "$rank" = "$FAULTY_RANK" ]; then export LD_PRELOAD="$FAULTS"; fi
"$@" 2> $rank.log &
echo $! > $rank.pid
wait $!
echo $? > $rank.code
while [ ! -e over ]; do sleep 0.1; done
"""


def wait_until(condition, explain=str, pause=0.02):
    deadline = time.monotonic() + PATIENCE / 3  # less than the watchdog's default
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)


def text_of(path):
    return Path(path).read_text() if Path(path).exists() else ""


def long_requests(count):
    return to_lines([{"prompt": [1, 2, 3], "max_tokens": 16, "ignore_eos": True}] * count)


class WatchedJob:
    def __init__(self, ranks, deadline):
        self.ranks, self.deadline = range(ranks), deadline

    def logs(self):
        return "".join(text_of(f"{rank}.log") for rank in self.ranks)

    def send(self, rank, number):
        os.kill(int(text_of(f"{rank}.pid")), number)

    def has_ended(self, rank):
        return text_of(f"{rank}.code").endswith("\n")

    def wait_for_results(self, count=1):
        def arrived():
            assert not any(map(self.has_ended, self.ranks)), self.logs()
            return text_of("results.jsonl.partial").count("\n") >= count

        wait_until(arrived, self.logs)

    def codes(self, ranks):
        wait_until(lambda: all(map(self.has_ended, ranks)), self.logs)
        return [int(text_of(f"{rank}.code")) for rank in ranks]

    def errors_once_ended(self, but=None):
        """Returns the errors logged. Every rank except `but` must exit with code 1, within the deadline."""
        ranks = [rank for rank in self.ranks if rank != but]
        assert self.codes(ranks) == [1] * len(ranks), self.logs()
        errors = re.findall("^error: (.*)", self.logs(), re.M)
        assert all(float(waited) < self.deadline for waited in re.findall(r"for ([\d.]+) s", "".join(errors)))
        return errors


@contextlib.contextmanager
def watched_job(ranks, *flags, deadline=2, device="cpu", launcher=None, env=None):
    """Starts a job with far more work than a test waits for. `flags` override the defaults below."""
    Path("requests.jsonl").write_text(long_requests(50_000))
    command = [PROGRAM, "--model", TINY, "--device", device, "-o", "results.jsonl"]
    command += [] if "-i" in flags else ["-i", "requests.jsonl"]
    command += ["--max-num-seqs", 4, "--distributed-timeout-seconds", deadline, *flags]
    job = WatchedJob(ranks, deadline)
    with start([*(launcher or mpirun(ranks)), "sh", "-c", KEEPER, "sh", *command], env=env):
        try:
            yield job
        finally:
            Path("over").touch()
            for rank in job.ranks:
                if text_of(f"{rank}.pid") and not job.has_ended(rank):
                    with contextlib.suppress(ProcessLookupError):
                        job.send(rank, signal.SIGKILL)
