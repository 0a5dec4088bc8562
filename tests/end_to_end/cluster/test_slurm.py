"""The scripts of slurm/, submitted as they are to a real SLURM."""

import gzip
import os
import re
import signal
from pathlib import Path

import pytest

from harness import (
    PROGRAM,
    ROOT,
    TINY,
    choices_of,
    finish,
    from_lines,
    greedy_request,
    only_error,
    read_expected,
    run,
    start,
    to_lines,
)
from private_slurm import private_slurm, why_slurm_cannot_start
from watched_job import text_of

pytestmark = pytest.mark.serial

SCRIPTS = ROOT / "slurm"
MODEL = ["--model", TINY, "--device", "cpu"]
JOB = ["requests.jsonl", "results.jsonl", *MODEL]
TWO_GPUS = ["--ntasks-per-node=2", "--gpus-per-node=2"]
CASES = read_expected(TINY / "expected.json")["cases"]


@pytest.fixture(scope="module")
def running_slurm():
    if reason := why_slurm_cannot_start():
        (pytest.fail if os.environ.get("INFER_DIST_TEST_SLURM") else pytest.skip)(reason)
    with private_slurm() as cluster:
        yield cluster


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm.cancel_all()


def write_requests(copies=1):
    Path("requests.jsonl").write_text(to_lines(map(greedy_request, CASES * copies)))


def check_results(copies=1):
    text = Path("results.jsonl").read_text()
    assert [choices[0]["token_ids"] for choices in choices_of(text)] == [
        case["greedy"] for case in CASES
    ] * copies
    assert [result["line"] for result in from_lines(text)] == list(range(1, len(CASES) * copies + 1))


def finished_requests():
    return text_of("results.jsonl.partial").count("\n")


def behind(script):
    """The variables that put a shell script before each rank."""
    Path("wrapper").write_text(f'#!/bin/sh\n{script}\nexec {PROGRAM} "$@"\n')
    Path("wrapper").chmod(0o755)
    return {"INFER_DIST": str(Path("wrapper").absolute())}


def with_mpirun(name):
    """A copy of a script, with mpirun and two ranks in place of srun."""
    launcher = r'srun --mpi=pmix .*?(?=sh -c|"\$\{INFER_DIST)'
    text, count = re.subn(launcher, "mpirun --oversubscribe -np 2 ", (SCRIPTS / name).read_text(), flags=re.S)
    assert count == 1
    # As on a real node, mpirun starts the ranks itself, outside any job step. Here it would take the node for
    # another host, since their names differ.
    Path(name).write_text(
        text.replace("set -euo", "export OMPI_MCA_ras=^slurm OMPI_MCA_plm=^slurm\nset -euo")
    )
    return name


def test_the_scripts_let_ranks_see_each_others_gpus():
    requests = [
        re.findall(r"^#SBATCH --(gpus[a-z-]*|gres)", path.read_text(), re.M)
        for path in SCRIPTS.glob("*.sbatch")
    ]
    assert {tuple(request) for request in requests} == {("gpus-per-node",)}


def test_one_node(slurm):
    write_requests()
    job = slurm.submit(SCRIPTS / "one_node.sbatch", *JOB)
    assert slurm.exit_codes(job) == [0], slurm.log(job)
    assert "on 4 ranks" in slurm.log(job)
    check_results()


def test_two_nodes(slurm):
    write_requests()
    job = slurm.submit(*TWO_GPUS, SCRIPTS / "multi_node.sbatch", *JOB)
    assert slurm.exit_codes(job) == [0], slurm.log(job)
    assert slurm.show(job)[0]["NodeList"] == "node[1-2]"
    assert "on 4 ranks" in slurm.log(job)
    check_results()


def test_a_stopped_rank_ends_the_job(slurm):
    write_requests(10_000)
    env = behind("echo $$ > $SLURM_PROCID.pid") | {"SLURM_WAIT": "1"}
    job = slurm.submit(
        *TWO_GPUS, SCRIPTS / "one_node.sbatch", *JOB, "--distributed-timeout-seconds", 2, env=env
    )
    slurm.wait(job, finished_requests)
    os.kill(int(text_of("1.pid")), signal.SIGSTOP)
    assert slurm.wait(job)[0]["JobState"] == "FAILED"
    assert re.search("^error: rank 1 on .* gave no sign of life", slurm.log(job), re.M)


def test_srun_without_pmix_is_refused(slurm):
    result = slurm.call("srun", "--ntasks=2", "--mem=1G", PROGRAM, *MODEL, "--prompt", "Hi", status=2)
    assert "srun --mpi=pmix" in result.stderr
    assert result.stdout == ""


def test_an_array_gives_the_results_of_one_job(slurm):
    # Without ids or seeds, both come from the line numbers. The last line has no newline.
    lines = to_lines([{"prompt": "It was", "max_tokens": 8, "temperature": 1}] * 4)
    Path("requests.jsonl").write_text(lines + "\nnot JSON\n" + lines.rstrip())
    run(*MODEL, "-i", "requests.jsonl", "-o", "whole.jsonl")
    job = slurm.submit("--array=0-2", SCRIPTS / "array.sbatch", *JOB)
    assert slurm.exit_codes(job) == [0] * 3, slurm.log(job)
    assert text_of("results.jsonl") == text_of("whole.jsonl")

    other_cut = slurm.submit("--array=0-1", SCRIPTS / "array.sbatch", *JOB)
    assert slurm.exit_codes(other_cut) == [2] * 2
    assert "is not from an array of 2" in slurm.log(other_cut)


def test_an_array_fails_ids_that_another_part_has_and_follows_an_extended_input(slurm):
    request = {"prompt": "It was", "max_tokens": 2}
    odd = {"custom_id": 'a"\\é","line":1', "metadata": {"a": 1, "response": None, "error": {"code": "x"}}}
    # Line 3 has no id, so it does not clash with the id 3. Line 5 is not JSON, so it has none either.
    ids = [{"id": 1}, odd, {}, {"id": 3}, None, {"custom_id": "1"}, odd, {"id": 3, "n": 0}, {"id": "b"}]
    lines = [to_lines([request | each]) if each is not None else '{"id": 1,\n' for each in ids]
    array = ["--array=0-1", SCRIPTS / "array.sbatch", "requests.jsonl", "results.jsonl.gz", *MODEL]
    for count in 7, 9:
        Path("requests.jsonl").write_text("".join(lines[:count]))
        job = slurm.submit(*array)
        assert slurm.exit_codes(job) == [0] * 2, slurm.log(job)
        joined = gzip.decompress(Path("results.jsonl.gz").read_bytes()).decode()
        assert joined == run(*MODEL, "-i", "requests.jsonl").stdout
    assert joined.count("duplicate_custom_id") == 3

    # The first part is as it was, and must not be joined with results of other requests.
    Path("requests.jsonl").write_text("".join(lines[:3] + lines[:2:-1]))
    job = slurm.submit(*array)
    assert sorted(slurm.exit_codes(job)) == [0, 2], slurm.log(job)
    assert "joined" not in slurm.log(job)


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ('{\n  "prompt": "a"\n}\n', ["results.jsonl"], "plain JSON lines"),
        ('[{"prompt": "a"}]\n', ["results.jsonl"], "plain JSON lines"),
        ('\ufeff\n{"prompt": "a"}\r\n', ["results.csv.gz"], "cannot write results.csv.gz"),
        ('{"prompt": "a"}', ["results.jsonl", "-i", "more.jsonl"], "one input"),
    ],
)
def test_an_array_refuses_what_it_cannot_cut_or_join(text, arguments, cause):
    Path("requests.jsonl").write_text(text, encoding="utf-8")
    task = {"SLURM_ARRAY_TASK_ID": "0", "SLURM_ARRAY_TASK_MAX": "0", "SLURM_ARRAY_TASK_COUNT": "1"}
    with start(["bash", SCRIPTS / "array.sbatch", "requests.jsonl", *arguments, *MODEL], env=task) as script:
        assert cause in only_error(finish(script, 2).stderr)


def test_under_mpirun_the_time_limit_requeues_the_job(slurm):
    os.mkfifo("pipe")  # it keeps the first run waiting at no cost
    write_requests()
    env = behind(
        '[ "${SLURM_RESTART_COUNT:-0}" -ge 1 ] || exec '
        + f"{PROGRAM} -i pipe -o first {' '.join(map(str, MODEL))}"
    )
    with open("pipe", "w", buffering=1, opener=lambda name, _: os.open(name, os.O_RDWR)):
        job = slurm.submit(with_mpirun("requeue.sbatch"), *JOB, env=env)
        slurm.wait(job, lambda: "defaults:" in slurm.log(job))
        # SLURM looks at time limits every 30 s, and then sends the signal that the script asks for.
        slurm.call("scontrol", "update", f"jobid={job}", "TimeLimit=2")
        slurm.wait(job, lambda: "requeueing" in slurm.log(job))
    slurm.call("scontrol", "update", f"jobid={job}", "TimeLimit=60")
    assert slurm.exit_codes(job) == [0], slurm.log(job)
    assert "run 1 ended with code 75; requeueing" in slurm.log(job)
    check_results()


@pytest.mark.parametrize(("name", "edited"), [("one_node", False), ("one_node", True), ("array", False)])
def test_the_signal_to_the_script_reaches_the_ranks(slurm, name, edited):
    script = with_mpirun(f"{name}.sbatch") if edited else SCRIPTS / f"{name}.sbatch"
    assert "\n#SBATCH --signal=B:USR1@" in Path(script).read_text()
    write_requests(10_000)
    job = slurm.submit(*(["--array=0-0"] if name == "array" else TWO_GPUS), script, *JOB)
    slurm.wait(job, lambda: any(path.stat().st_size for path in Path().rglob("*.partial")))
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    assert slurm.exit_codes(job) == [75], slurm.log(job)
    assert "stopped after" in slurm.log(job)


def test_a_job_that_is_requeued_and_signalled_finishes_whole(slurm):
    copies = 600
    write_requests(copies)
    # The first two runs are too slow to finish before the test acts.
    env = behind(
        '[ "${SLURM_RESTART_COUNT:-0}" -ge 2 ] || set -- "$@" --max-num-seqs 1 --max-num-batched-tokens 1'
    )
    job = slurm.submit(*TWO_GPUS, SCRIPTS / "requeue.sbatch", *JOB, "--overwrite", env=env)
    slurm.wait(job, finished_requests)
    slurm.call("scontrol", "requeue", job)  # as a preemption does
    slurm.wait(job, lambda: "resuming" in slurm.log(job))
    slurm.call("scancel", "--batch", "--signal=USR1", job)  # as the time limit's approach does
    assert slurm.exit_codes(job) == [0], slurm.log(job)
    assert slurm.show(job)[0]["Restarts"] == "2"
    assert "run 2 ended with code 75; requeueing" in slurm.log(job)
    assert slurm.log(job).count("resuming") == 2
    check_results(copies)
    assert not list(Path().glob("*idle-runs*"))


def test_the_requeue_script_gives_up_without_progress(slurm):
    write_requests()
    job = slurm.submit(*TWO_GPUS, SCRIPTS / "requeue.sbatch", *JOB, env=behind("exit 1") | {"IDLE_RUNS": "2"})
    assert slurm.exit_codes(job) == [1]
    assert slurm.show(job)[0]["Restarts"] == "1"
    assert "2 runs in a row made no progress" in slurm.log(job)


def test_the_requeue_script_does_not_repeat_a_refusal(slurm):
    job = slurm.submit(*TWO_GPUS, SCRIPTS / "requeue.sbatch", *JOB)
    assert slurm.exit_codes(job) == [2], slurm.log(job)
    assert slurm.show(job)[0]["Restarts"] == "0"
    assert "requests.jsonl" in slurm.log(job)


def test_the_scaling_benchmark_gives_no_figure_for_a_wrong_count_of_ranks(slurm):
    job = slurm.submit("--ntasks-per-node=1", with_mpirun("scaling.sbatch"), "scaling.jsonl", *MODEL)
    assert slurm.exit_codes(job) == [1], slurm.log(job)
    assert "mpirun needs -np 1" in slurm.log(job)
    assert not Path("scaling.jsonl").exists()


def test_the_scaling_benchmark(slurm):
    sizes = ["--input-len", 8, "--output-len", 4, "--num-prompts", 4]
    job = slurm.submit("--nodes=2", *TWO_GPUS, SCRIPTS / "scaling.sbatch", "scaling.jsonl", *MODEL, *sizes)
    assert slurm.exit_codes(job) == [0], slurm.log(job)
    rows = from_lines(text_of("scaling.jsonl"))
    assert [(row["ranks"], row["nodes"], row["input_len"]) for row in rows] == [
        (1, 1, 8),
        (2, 1, 8),
        (4, 2, 8),
    ]
    table = re.findall(r"^ +(\d+) +\d+ +([\d.]+) +(\d+)%$", slurm.log(job), re.M)
    rates = [row["output_tokens_per_second"] for row in rows]
    assert [float(rate) for _, rate, _ in table] == rates
    assert int(table[2][2]) == pytest.approx(100 * rates[2] / 4 / rates[0], abs=1)
