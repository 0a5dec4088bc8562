"""The scripts that measure a table job's memory and time, in small."""

import json
from pathlib import Path

from harness import MODELS, PROGRAM, script
from table_jobs import needs_arrow

pytestmark = needs_arrow


def test_a_longer_table_is_not_held_in_memory():
    job = ["--program", PROGRAM, "--device", "cpu", "--table", "--requests", 20000, 60000]
    figures = json.loads(script("bench/long_job.py", *job))
    # Both tables fill a row group of the output. The further rows have 40 MiB.
    assert figures["peak_host_mib"] - figures["peak_host_mib_of_the_short_job"] < 20


def test_a_table_job_is_timed_beside_the_same_requests():
    config = json.loads((MODELS / "llama/config.json").read_text())
    Path("config.json").write_text(json.dumps(config | {"vocab_size": 2003}))
    job = ["--program", PROGRAM, "--device", "cpu", "--config", "config.json", "--repeats", 1]
    # The script fails unless both jobs count the same tokens in each row.
    figures = json.loads(
        script("bench/table_job.py", *job, "--input-len", 8, "--output-len", 4, "--num-prompts", 20)
    )
    assert len(figures["jsonl_seconds"]) == len(figures["parquet_seconds"]) == 1
