"""Requests, saved by Python in the forms that people use, give the results of a clean file."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, TINY, finish, from_lines, only_error, run, start

JOB = ["--model", TINY, "--device", "cpu", "--max-tokens", 3]
REQUESTS = [
    {"prompt": 'She said, "é]\\ 🙂\u2028"', "metadata": {"tags": [1, [], {}]}},
    {"custom_id": "b", "method": "POST", "url": "/v1/completions", "body": {"prompt": "It is", "n": 2}},
    {"prompt": ""},
    {"prompt": [5, 6], "stop": ["}", ","]},
]
LINES = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in REQUESTS)
INDENTED = json.dumps(REQUESTS, ensure_ascii=False, indent=2)
FORMS = {
    "windows": LINES.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
    "blank_lines_at_the_end": f"{LINES}\n \n".encode(),
    "utf_16_le": f"\ufeff{LINES}".encode("utf-16-le"),
    "utf_16_be": f"\ufeff{LINES}".encode("utf-16-be"),
    "utf_16_without_a_mark": LINES.encode("utf-16-le"),
    "utf_32": LINES.encode("utf-32"),
    "array": json.dumps(REQUESTS, ensure_ascii=False).encode(),
    "indented_array": INDENTED.encode("utf-8-sig"),
    "gzip": gzip.compress(LINES.encode()),
    "gzip_members": gzip.compress(LINES.encode()[:30]) + gzip.compress(LINES.encode()[30:]),
    "xz": lzma.compress(LINES.encode()),
    "bzip2": bz2.compress(LINES.encode()),
    "indented_objects": "\n".join(
        json.dumps(each, ensure_ascii=False, indent=2) for each in REQUESTS
    ).encode(),
    "all_at_once": gzip.compress(INDENTED.replace("\n", "\r\n").encode("utf-16")),
}


@pytest.fixture(scope="module")
def expected():
    output = run(*JOB, "-i", "-", stdin=LINES).stdout
    assert [result["error"] is None for result in from_lines(output)] == [True, True, False, True]
    return output


def run_on_a_pipe(contents, *flags, **settings):
    Path("piped").write_bytes(contents)
    with subprocess.Popen(["cat", "piped"], stdout=subprocess.PIPE) as writer:
        pipe = writer.stdout.fileno()
        return run(*JOB, "-i", f"/dev/fd/{pipe}", *flags, pass_fds=[pipe], **settings)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_from_a_file_and_a_pipe(form, expected):
    assert run_on_a_pipe(FORMS[form]).stdout == expected
    Path("requests").write_bytes(FORMS[form])
    run(*JOB, "-i", "requests", "-o", "results.jsonl")
    assert Path("results.jsonl").read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("tool", [["zstd", "-c"], ["jq", "."]], ids=["zstd", "jq"])
def test_what_another_program_has_written(tool, expected):
    if not shutil.which(tool[0]):
        pytest.skip(f"there is no {tool[0]}")
    assert run_on_a_pipe(subprocess.check_output(tool, input=LINES.encode())).stdout == expected


@pytest.mark.parametrize("form", ["gzip", "xz", "bzip2"])
def test_a_flipped_bit_in_compressed_data_is_refused(form):
    damaged = bytearray(FORMS[form])
    damaged[len(damaged) // 2] ^= 1
    Path("requests").write_bytes(damaged)
    assert "damaged" in only_error(run(*JOB, "-i", "requests", "-o", "out", status=2).stderr)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("form", ["gzip", "indented_array", "utf_16_be"])
def test_an_input_that_is_cut_short_is_never_complete(form, expected):
    cut = FORMS[form][:-15]
    Path("requests").write_bytes(cut)
    assert "requests is cut short" in only_error(run(*JOB, "-i", "requests", "-o", "out", status=2).stderr)
    assert not list(Path().glob("out*"))
    assert from_lines(run(*JOB, "-i", "requests", status=1).stdout) == from_lines(expected)[:3]

    run_on_a_pipe(cut, "-o", "out", status=1)
    assert not Path("out").exists()
    assert "resuming: 3 of 4" in run_on_a_pipe(FORMS[form], "-o", "out").stderr
    assert Path("out").read_text(encoding="utf-8") == expected


def test_plan_reads_the_forms():
    def plan(contents, status=0):
        Path("requests").write_bytes(contents)
        return run("plan", "--model", TINY, "--gpus", 1, "--gpu-memory", 80, "-i", "requests", status=status)

    assert plan(FORMS["all_at_once"]).stdout == plan(LINES.encode()).stdout
    assert "cut short" in only_error(plan(FORMS["all_at_once"][:-1], status=2).stderr)


@pytest.mark.parametrize("form", FORMS)
def test_a_slurm_array_cuts_only_plain_lines(form):
    Path("requests").write_bytes(FORMS[form])
    Path("srun").symlink_to(shutil.which("false"))
    task = {"SLURM_ARRAY_TASK_ID": "0", "SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_MAX": "1"}
    task |= {"SLURM_CPUS_PER_TASK": "1", "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    plain = form in ["windows", "blank_lines_at_the_end"]
    with start(["bash", ROOT / "slurm/array.sbatch", "requests", "results", *JOB], env=task) as process:
        assert ("must be plain" in finish(process, 1 if plain else 2).stderr) != plain
    assert Path("results.2-parts/requests-0.jsonl").exists() == plain
