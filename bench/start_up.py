#!/usr/bin/env python3
"""Times mpirun to a job's first token, and prints that and a rank's peak host memory as one JSON object.

The job is one request for one token, whose result ends the timing when it arrives on standard output.
"""

import json
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
import program


def seconds_to_result(command: list[str]) -> float:
    start = time.monotonic()
    with subprocess.Popen(
        command, env=program.environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        result = next(iter(process.stdout or ()), b"")
        seconds = time.monotonic() - start
    if process.returncode != 0 or not result:
        raise SystemExit(f"{shlex.join(command)} exited with {process.returncode}: {result.decode()}")
    return seconds


def main() -> None:
    parser = program.argument_parser(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--input-len", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3, help="the first run may find caches cold")
    arguments, flags = parser.parse_known_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    with tempfile.TemporaryDirectory() as scratch:
        requests = Path(scratch, "requests.jsonl")
        program.write_greedy_requests(requests, [[token % 100 for token in range(arguments.input_len)]], 1)
        job = program.job_command(arguments.program, arguments.ranks, arguments.model, requests, Path("-"))
        runs = [seconds_to_result([*map(str, job), *flags]) for _ in range(arguments.repeats)]

    figures = {
        "first_token_seconds": round(statistics.median(runs), 2),
        "first_token_seconds_of_each_run": [round(seconds, 2) for seconds in runs],
        # Of the largest process below this one, which is a rank. Linux counts it in KiB.
        "peak_host_mib_per_rank": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
