"""`plan`, `status` and `--retry length` on a job with --template."""

import json
from pathlib import Path

import pytest

from harness import TINY, only_error, run
from table_jobs import needs_arrow, rows_of, table_job

TEMPLATE = "It is {{ text }}"


@pytest.fixture(autouse=True)
def two_files(in_scratch_folder):
    Path("a.csv").write_text("text,number\na truth,007\nlate,8\n")
    Path("b.csv").write_text("text,number\nnot so,9\n")


def test_plan_shows_rows_as_rendered_and_finds_a_missing_column():
    chat = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    flags = [
        "plan",
        "--model",
        TINY,
        "-i",
        "*.csv",
        "-o",
        "out.jsonl",
        "--chat-template",
        chat,
        "--system",
        "Be brief.",
    ]
    output = run(*flags, "--template", TEMPLATE).stdout
    assert '  "system: Be brief.\\n"\n  "user: It is a truth\\n"\n' in output
    assert "input: 3 requests" in output and "will repeat their samples" in output
    assert 'no column "txt"' in only_error(run(*flags, "--template", "{{ txt }}", status=2).stderr)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("output", ["out.jsonl", pytest.param("out.parquet", marks=needs_arrow)])
def test_a_table_that_was_cut_short_is_retried_and_its_status_follows(output):
    def job(name, tokens, *flags, template=TEMPLATE, **settings):
        defaults = json.dumps({"max_tokens": tokens, "n": 2})
        return table_job(
            "*.csv",
            template,
            "-o",
            name,
            "--request-defaults",
            defaults,
            "--reproducible",
            *flags,
            **settings,
        )

    def status():
        return json.loads(run("status", output, "--json").stdout)

    job(output, 2)
    assert [status()[key] for key in ["state", "total_requests"]] == ["complete", 3]
    assert status()["inputs"] == [str(Path(name).absolute()) for name in ["a.csv", "b.csv"]]
    assert "another input" in only_error(
        job(output, 5, "--retry", "length", template="{{ text }}", status=2).stderr
    )
    job(output, 5, "--retry", "length")
    job("fresh.jsonl", 5)
    assert rows_of(output) == rows_of("fresh.jsonl")

    Path(output).write_bytes(Path(output).read_bytes()[:-1])
    assert status()["state"] == "changed"
