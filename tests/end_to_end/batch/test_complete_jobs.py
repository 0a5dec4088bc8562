"""`complete` means that every line of this input was answered by this model under these settings."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    MODELS,
    PROGRAM,
    ROOT,
    choices_of,
    finish,
    from_lines,
    mpirun,
    only_error,
    run,
    start,
    to_lines,
)
from jobs import JOURNAL, MODEL, OUTPUT, journal_lines, record, started_job, wait_until

REQUESTS = [{"prompt": [1, 2, index], "max_tokens": 3, "temperature": 0} for index in range(6)]
INPUT = Path("requests.jsonl")
JOB = [*MODEL, "-i", INPUT, "-o", OUTPUT]


def test_several_inputs_are_one_job_and_one_plan():
    Path("a.jsonl").write_text(to_lines(REQUESTS[:2]))
    Path("b c.jsonl").write_text(to_lines([*REQUESTS[2:4], {"prompt": [], "colour": "red"}]))
    inputs = ["-i", "a.jsonl", "-i", "b c.jsonl"]
    log = run(*MODEL, *inputs, "-i", "-", "-o", OUTPUT, stdin=to_lines(REQUESTS[4:])).stderr
    assert [result["custom_id"] for result in from_lines(OUTPUT.read_text())] == list("1234567")
    failure = "line 5: the prompt is empty (line 3 of b c.jsonl)"
    assert f'failures:\n  {failure}\nignored fields: "colour"\n' in log

    inputs += ["--override-generation-config", '{"top_k": 2}']
    plan = run("plan", "--model", MODELS / "llama", "--gpus", 1, "--gpu-memory", 80, *inputs).stdout
    for words in [
        "5 requests",
        failure,
        """config='{"top_k": 2}' """,
        " --input=a.jsonl --input='b c.jsonl' ",
    ]:
        assert words in plan


@pytest.mark.parametrize(
    ("ending", "tool"), [("gz", "gzip"), ("zst", "zstd"), ("xz", "xz"), ("bz2", "bzip2")]
)
def test_other_programs_read_a_compressed_output(ending, tool):
    if not shutil.which(tool):
        pytest.skip(f"there is no {tool}")
    for count in [2, 6]:
        INPUT.write_text(to_lines(REQUESTS[:count]))
        run(*JOB, "-o", f"results.jsonl.{ending}")
    text = subprocess.check_output([tool, "-dc", f"results.jsonl.{ending}"], text=True)
    assert text == run(*MODEL, "-i", INPUT).stdout


@pytest.mark.serial
def test_a_signal_to_mpirun_does_not_complete_a_job_that_waits_for_its_pipe():
    job = [*MODEL, "-i", "-", "-o", OUTPUT]
    # mpirun's own default: it closes the pipe a second before it passes the signal on.
    with started_job(*job, ranks=2, env={"OMPI_MCA_odls_base_sigkill_timeout": None}) as (process, _):
        print(to_lines(REQUESTS)[:130], end="", file=process.stdin, flush=True)
        wait_until(lambda: journal_lines() == 2, process)
        process.send_signal(signal.SIGTERM)
        process.wait()
    assert record()["state"] != "complete"
    assert not OUTPUT.exists()
    assert "resuming: 2 of 6" in run(*job, stdin=to_lines(REQUESTS)).stderr
    assert len(choices_of(OUTPUT.read_text())) == 6


def test_several_results_do_not_pass_through_mpirun():
    for count, status in [(2, 2), (1, 0)]:
        with start([*mpirun(2), PROGRAM, *MODEL, "-i", "-"]) as process:
            result = finish(process, status, to_lines(REQUESTS[:count]))
        assert ("needs -o" in result.stderr) == (count > 1)
        assert len(from_lines(result.stdout)) == (count == 1)


def test_what_a_library_prints_goes_to_standard_error_and_empties_no_log():
    """NCCL keeps the C library's stdout from the time it is loaded, and logs there."""
    source = """#include <stdio.h>
    static FILE* log_file;
    __attribute__((constructor)) static void load(void) { log_file = stdout; }
    __attribute__((destructor)) static void unload(void) { fprintf(log_file, "LIBRARY INFO\\n"); }"""
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "logs.so"], input=source, text=True, check=True
    )
    INPUT.write_text(to_lines(REQUESTS))
    Path("log").write_text("an earlier run\n")
    with Path("log").open("a") as log:
        output = run(
            *MODEL, "-i", INPUT, stderr=log, env={"LD_PRELOAD": str(Path("logs.so").resolve())}
        ).stdout
    assert len(choices_of(output)) == len(REQUESTS)
    assert Path("log").read_text().startswith("an earlier run\n")
    assert "LIBRARY INFO" in Path("log").read_text()


def test_a_smaller_cache_cuts_no_answer_short():
    long = {"prompt": [1, 2], "max_tokens": 140, "ignore_eos": True}
    small = ["--num-gpu-blocks-override", 8]
    INPUT.write_text(to_lines(REQUESTS[:1]))
    run(*JOB)
    INPUT.write_text(to_lines([REQUESTS[0], long]))
    assert "line 2 may need 142 tokens" in only_error(run(*JOB, *small, status=2).stderr)
    assert (record()["context_length"], record()["counts"]["requests"]) == (256, 1)

    run(*JOB, *small, "--overwrite")
    assert record()["counts"]["errors"] == {"context_length_exceeded": 1}
    run(*JOB, "--retry-failed")
    assert record()["counts"]["completion_tokens"] == 143


def test_a_resume_on_a_model_with_one_other_byte_is_refused():
    weights = shutil.copytree(MODELS / "llama", Path("model")) / "model.safetensors"
    INPUT.write_text(to_lines(REQUESTS[:2]))
    run(*JOB, "--model", "model")
    changed = bytearray(weights.read_bytes())
    changed[len(changed) // 2] ^= 1
    weights.write_bytes(changed)
    for count in [2, 3]:
        INPUT.write_text(to_lines(REQUESTS[:count]))
        assert "another model" in only_error(run(*JOB, "--model", "model", status=2).stderr)
    assert not JOURNAL.exists()


def test_a_complete_job_of_format_version_two_opens_and_extends():
    """The first release made the fixture, from an input whose last line is torn."""
    fixture = shutil.copytree(ROOT / "tests/fixtures/job_v2_complete", Path("fixture"))
    shutil.copytree(fixture, ".", dirs_exist_ok=True)
    assert "complete already" in run(*JOB).stderr
    assert record() == json.loads((fixture / "results.jsonl.meta.json").read_text())
    assert "another model" in only_error(run(*JOB, "--model", MODELS / "gpt2", status=2).stderr)

    torn, kept = INPUT.read_text(), OUTPUT.read_text().splitlines(keepends=True)[:2]
    INPUT.write_text(torn.replace("[1, 2]", "[1, 3]") + 'okens": 2}\n')
    assert "another input" in only_error(run(*JOB, status=2).stderr)
    INPUT.write_text(torn + 'okens": 2}\n' + to_lines(REQUESTS[:1]))
    assert "resuming: 2 of 4" in run(*JOB).stderr
    assert OUTPUT.read_text().startswith("".join(kept))
    assert (record()["format_version"], record()["counts"]["errors"]) == (4, {"invalid_request": 1})
    assert "complete already" in run(*JOB).stderr
