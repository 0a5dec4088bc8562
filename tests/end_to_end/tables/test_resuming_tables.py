"""A table job resumes, grows and is reproducible like any other."""

import json
import shutil
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import PROGRAM, ROOT, choices_of, finish, only_error, run, start, to_lines
from jobs import wait_until
from table_jobs import ECHO, MODEL, needs_arrow, rows_of, table_job

SAMPLING = ["--temperature", 1, "--max-tokens", 3, "--reproducible"]


def write_part(name, first, count, note="first"):
    numbers = range(first, first + count)
    pq.write_table(
        pa.table({"text": [f"Chapter {number}" for number in numbers], "note": [note] * count}), name
    )


@needs_arrow
def test_kills_a_limit_and_a_new_shard_lead_to_the_bytes_of_one_run():
    Path("data").mkdir()
    write_part("data/part-9.parquet", 0, 150)
    job = [*MODEL, *SAMPLING, "-i", "data", "--template", "{{ text }}", "--max-num-seqs", 4]
    output, journal = Path("data/out.parquet"), Path("data/out.parquet.partial")
    run(*job, "-o", output, "--limit", 20)
    assert pq.read_metadata(output).num_rows == 20
    write_part("data/part-10.parquet", 150, 150)
    for results in 40, 120:
        with start([PROGRAM, *job, "-o", output]) as process:
            wait_until(lambda: journal.exists() and journal.read_bytes().count(b"\n") >= results, process)  # noqa: B023
            process.kill()
            finish(process, -9)
        assert not output.exists()
    assert "resuming" in run(*job, "-o", output).stderr
    assert "complete already" in run(*job, "-o", output).stderr

    table_job("data/part-*", "{{ text }}", *SAMPLING, "-o", "whole.parquet", ranks=2)
    assert output.read_bytes() == Path("whole.parquet").read_bytes()
    assert [row["text"] for row in rows_of("whole.parquet")] == [f"Chapter {number}" for number in range(300)]


@needs_arrow
def test_the_table_is_written_again_from_its_results_and_never_over_an_edit():
    write_part("in.parquet", 0, 3)
    output = Path("out.parquet")

    def log_of(template="{{ text }}", status=0):
        return table_job("in.parquet", template, *SAMPLING, "-o", output, status=status).stderr

    log_of()
    first = output.read_bytes()
    output.unlink()
    assert "generated 0 tokens" in log_of() and output.read_bytes() == first

    output.chmod(0o600)
    write_part("in.parquet", 0, 3, note="second")
    assert "generated 0 tokens" in log_of()
    assert [row["note"] for row in rows_of("out.parquet")] == ["second"] * 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in (output, Path("out.parquet.results.zst"))} == {
        0o600
    }

    assert "another template" in only_error(log_of("{{ text }}.", 2))
    write_part(output, 0, 1, note="mine")
    assert "has been changed" in only_error(log_of(status=2))
    Path("out.parquet.results.zst").unlink()
    assert "exists without out.parquet.results.zst" in only_error(log_of(status=2))
    Path("out.parquet.meta.json").unlink()
    assert "has no job record" in only_error(log_of(status=2))
    assert rows_of("out.parquet") == [{"text": "Chapter 0", "note": "mine"}]


def test_a_retry_with_a_mended_template_runs_only_the_failed_rows():
    Path("in.jsonl").write_text(to_lines([{"text": "a"}, {"text": None}]))
    table_job("in.jsonl", "{{ text }}", *ECHO, "-o", "out.jsonl")
    log = table_job("in.jsonl", "{{ text or 'b' }}", *ECHO, "-o", "out.jsonl", "--retry-failed").stderr
    assert "1 of 2 requests are done" in log
    assert [(row["output"], row["error"]) for row in rows_of("out.jsonl")] == [("a", None), ("b", None)]


def test_cut_answers_run_again_under_a_larger_default():
    Path("in.csv").write_text("text\nEmma was\n")
    for limit, flags in (2, []), (5, ["--retry", "length"]):
        fields = json.dumps({"max_tokens": limit, "ignore_eos": True})
        table_job("in.csv", "{{ text }}", "--request-defaults", fields, "-o", "out.jsonl", *flags)
        assert [row["completion_tokens"] for row in rows_of("out.jsonl")] == [limit]


@pytest.mark.parametrize("flags", [["--request-defaults", '{"stop": "a"}'], ["--template", "{{ prompt }}"]])
def test_a_job_of_requests_goes_on_after_its_limit_but_not_with_other_flags(flags):
    Path("in.jsonl").write_text(to_lines([{"prompt": "a", "max_tokens": 1}] * 3))
    job = [*MODEL, "-i", "in.jsonl", "-o", "out.jsonl"]
    run(*job, "--limit", 2)
    assert len(choices_of(Path("out.jsonl").read_text())) == 2
    run(*job, *flags, status=2)
    assert "2 of 3 requests are done" in run(*job).stderr


@needs_arrow
def test_a_stored_job_of_version_1_grows():
    shutil.copytree(ROOT / "tests/fixtures/job_table_v1", ".", dirs_exist_ok=True)
    assert json.loads(Path("out.parquet.meta.json").read_text())["settings"]["table"] == "1"
    before = rows_of("out.parquet")
    fields = '{"n": 2, "max_tokens": 3}'
    log = table_job("in.csv", "{{ text }}", "--request-defaults", fields, "-o", "out.parquet").stderr
    assert "2 of 3 requests are done" in log
    after = rows_of("out.parquet")
    assert (len(before), len(after), after[:4]) == (4, 6, before)
