"""Jobs that are killed, stopped or crashed, and run again until they are whole."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    PATIENCE,
    PROGRAM,
    ROOT,
    SUPPORT,
    finish,
    from_lines,
    mpirun,
    only_error,
    run,
    start,
    to_lines,
)
from jobs import (
    JOURNAL,
    MODEL,
    OUTPUT,
    check_long_samples_go_on,
    check_same_results,
    journal_lines,
    record,
    started_job,
    wait_until,
    without_checksums,
)

INPUT = Path("requests.jsonl")
FLAGS = [*MODEL, "-i", INPUT]
JOB = [*FLAGS, "-o", OUTPUT]
LAYOUTS = [
    (None, []),
    (2, []),
    (3, []),
    (2, ["-pp", 2]),
    (2, ["-dp", 2]),
    (3, ["-dp", 3]),
    (4, ["-tp", 2, "-pp", 2]),
    (4, ["-tp", 2, "-dp", 2]),
    (4, ["-pp", 2, "-dp", 2]),
]


def check_nothing_is_left():
    assert sorted(map(str, Path().glob("results*"))) == ["results.jsonl", "results.jsonl.meta.json"]
    assert record()["state"] == "complete"


def kill_ranks(ids):
    for process_id in ids:
        with contextlib.suppress(ProcessLookupError):  # the watchdog was faster
            os.kill(process_id, signal.SIGKILL)


def test_fifty_kills_in_changing_layouts_lose_and_double_nothing():
    chance = random.Random(5)
    requests = [
        {"custom_id": f"r{index}", "prompt": [chance.randrange(200) for _ in range(chance.randint(1, 20))]}
        | {"max_tokens": chance.randint(1, 12), "temperature": 0, "logprobs": 0}
        for index in range(3000)
    ]
    for index in range(0, len(requests), 97):
        requests[index]["prompt"] = []
    INPUT.write_text(to_lines(requests))
    expected = run(*FLAGS).stdout

    layout, kept, kills = None, b"", 0
    while kills < 50:
        layout = chance.choice([other for other in LAYOUTS if other != layout])
        kill_at_a_random_moment(chance, *layout)
        if OUTPUT.exists():  # on a busy machine, the kills can come so late
            check_completes(kept, expected)
            OUTPUT.unlink()
            kept = b""
            continue
        kills += 1
        journal = JOURNAL.read_bytes() if JOURNAL.exists() else b""
        assert journal.startswith(kept)
        kept = journal[: journal.rfind(b"\n") + 1]
        lines = [result["line"] for result in from_lines(kept.decode())]
        assert len(lines) == len(set(lines))
        assert not Path("results.jsonl.crashes").exists()
    check_completes(kept, expected)


def kill_at_a_random_moment(chance, ranks, flags):
    # A quarter of the kills come while the job takes over its files, or loads.
    goal = journal_lines() + (0 if chance.random() < 0.25 else chance.randint(1, 10))
    with started_job(*JOB, *flags, "--max-num-seqs", chance.randint(2, 8), ranks=ranks) as (process, ids):
        wait_until(lambda: OUTPUT.exists() or (holds_lease(ids[0]) and journal_lines() >= goal), process)
        time.sleep(chance.random() * 0.005)
        kill_ranks(chance.sample(ids, chance.randint(1, len(ids))))
        log = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode != 2, log


def check_completes(kept, expected):
    run(*JOB)
    assert set(without_checksums(kept).splitlines()) <= set(OUTPUT.read_bytes().splitlines())
    check_same_results(OUTPUT.read_text(), expected)
    check_nothing_is_left()


def holds_lease(process_id):
    try:
        return f'"process":{process_id},' in Path("results.jsonl.lock").read_text()
    except FileNotFoundError:
        return False


def test_long_samples_go_on_with_the_same_draws():
    check_long_samples_go_on(MODEL, 60, ranks_of_rerun=2)
    check_nothing_is_left()


@pytest.mark.parametrize(("victim", "layout"), [(0, "-tp"), (1, "-pp")])
def test_a_request_that_crashes_a_rank_gets_an_error(victim, layout):
    source = SUPPORT / "poison.c"
    subprocess.run(["mpicc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", "poison.so"], check=True)
    prompts = [[1, 2], [3], [7, 77, 177, 17], [4, 5], [6]]
    INPUT.write_text(to_lines({"prompt": prompt, "max_tokens": 5} for prompt in prompts))
    preload = f'[ $OMPI_COMM_WORLD_RANK = {victim} ] && export LD_PRELOAD="$PWD/poison.so"; exec "$@"'
    command = [*mpirun(2), "sh", "-c", preload, "sh", PROGRAM, *JOB, layout, 2]
    for _ in ["in a batch", "again", "alone", "again"]:
        with start(command) as process:
            process.communicate(timeout=PATIENCE)
        assert process.returncode not in [0, 2]
    with start(command) as process:
        assert "giving up line 3" in finish(process).stderr
    errors = [result["error"] and result["error"]["code"] for result in from_lines(OUTPUT.read_text())]
    assert errors == [None, None, "engine_crashed", None, None]
    check_nothing_is_left()

    assert "resuming: 4 of 5" in run(*JOB, "--retry-failed").stderr
    assert OUTPUT.read_text().count('"error":null') == 5
    assert "--retry-failed" in only_error(run(*JOB, "--retry-failed", "--overwrite", status=2).stderr)


@pytest.mark.parametrize("fixture", ["job_v3", "job_v4"])
def test_a_stopped_job_of_each_format_version_resumes(fixture):
    """A fixture is never written again, so a change to the formats or to a model's hash fails here."""
    shutil.copytree(ROOT / "tests/fixtures" / fixture, ".", dirs_exist_ok=True)
    log = run(*JOB).stderr
    assert "resuming: 1 of 3" in log
    assert "generated tokens from an earlier run" in log
    check_same_results(OUTPUT.read_text(), run(*FLAGS).stdout)
    check_nothing_is_left()


def test_a_requeued_job_of_format_version_two_resumes():
    """The fixture is never written again: it stands for the jobs that users have lying half done."""
    shutil.copytree(ROOT / "tests/fixtures/job_v2", ".", dirs_exist_ok=True)
    log = run(*JOB, "--overwrite", env={"SLURM_JOB_ID": "77", "SLURM_RESTART_COUNT": "1"}).stderr
    for phrase in ["resuming: 1 of", "up to line 3 run 1 at a time", "generated tokens from an earlier run"]:
        assert phrase in log
    assert "waiting" not in log
    check_same_results(OUTPUT.read_text(), run(*FLAGS).stdout)
    check_nothing_is_left()
