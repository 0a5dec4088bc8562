"""Helpers for jobs with --template, on the tiny model. The jobs' files are in the current folder."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness import BUILD, TINY, from_lines, only_error, run

MODEL = ["--model", TINY, "--device", "cpu"]
RESULT_COLUMNS = ["output", "finish_reason", "prompt_tokens", "completion_tokens", "error"]
# The output of such a job is each row's rendered prompt.
ECHO = ["--request-defaults", '{"echo": true, "max_tokens": 0}']

needs_arrow = pytest.mark.skipif(
    not (BUILD / "libinfer_dist_arrow.so").exists(), reason="this build has no Apache Arrow"
)


def table_job(source, template, *flags, **settings):
    return run(*MODEL, "-i", source, "--template", template, *flags, **settings)


def echoed_rows(source, template="{{ text }}", *flags, **settings):
    return from_lines(table_job(source, template, *ECHO, *flags, **settings).stdout)


def prompts_of(*arguments, **settings):
    return [row["output"] for row in echoed_rows(*arguments, **settings)]


def without_results(rows):
    return [{name: value for name, value in row.items() if name not in RESULT_COLUMNS} for row in rows]


def rows_of(path):
    return (
        pq.read_table(path).to_pylist() if path.endswith(".parquet") else from_lines(Path(path).read_text())
    )


def table_refusal(source, template="{{ text }}", *flags):
    """Returns the error of a job that must leave no file behind."""
    before = set(Path().rglob("*"))
    log = table_job(source, template, "-o", "out.jsonl", *flags, status=2).stderr
    assert set(Path().rglob("*")) == before
    return only_error(log)
