"""The start-up summary, CPU binding, bench, --dump-graph and the help."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import MODELS, PROGRAM, ROOT, finish, mpirun, only_error, run, start

MODEL = ["--model", MODELS / "llama", "--device", "cpu"]
PROMPT = [*MODEL, "--prompt", "[1, 5, 9]", "--max-tokens", 2]


def test_the_summary_comes_once_and_names_every_rank():
    summary = run(*PROMPT, "--device", "auto", ranks=3, env={"CUDA_VISIBLE_DEVICES": ""}).stderr
    assert summary.count('"llama" (llama, 3 layers) in float32 on 3 ranks') == 1
    assert summary.count("using the CPU") == 1
    assert re.findall(r"rank (\d) on .*: CPU, .*weights .*activations .*KV cache", summary) == ["0", "1", "2"]


def test_numbers_are_decimal():
    summary = run(*PROMPT, "--seed", "010", "--max_model_len=0100").stderr
    assert "seed 10 (--seed)" in summary
    assert "context 100;" in summary


def threads_and_cpus(launcher, **variables):
    """A rank's count of threads, and the CPUs that it may use while it waits for input."""
    print_id = ["sh", "-c", 'echo $$ && exec "$@"', "sh"]
    command = [*launcher, *print_id, PROGRAM, *MODEL, "-i", "-"]
    with start(command, env={"OMP_NUM_THREADS": None} | variables) as process:
        rank = int(process.stdout.readline())
        line = next(line for line in process.stderr if "rank 0 on" in line)
        cpus = os.sched_getaffinity(rank)
        finish(process)
    return int(re.search(r"CPU, (\d+) thread", line)[1]), cpus


def cpus_given_by(launcher):
    with start([*launcher, "nproc"], env={"OMP_NUM_THREADS": None}) as process:
        count = int(finish(process).stdout)
    if count >= len(os.sched_getaffinity(0)):
        pytest.skip("mpirun does not pin a rank to fewer CPUs here")
    return count


def test_a_rank_that_was_pinned_unasked_widens():
    cpus_given_by(mpirun(1))
    assert threads_and_cpus(mpirun(1)) == threads_and_cpus([])


def test_a_binding_that_was_asked_for_is_kept():
    launcher = mpirun(1, "--bind-to", "core")
    given = cpus_given_by(launcher)
    threads, cpus = threads_and_cpus(launcher)
    assert threads <= len(cpus) == given


def test_omp_num_threads_sets_the_threads():
    assert threads_and_cpus([], OMP_NUM_THREADS="3")[0] == 3


@pytest.mark.parametrize("ranks", [None, 2])
def test_bench_prints_the_documented_json(ranks):
    sizes = ["--input-len", 20, "--output-len", 7, "--num-prompts", 3]
    dummy = ["--model", MODELS / "llama/config.json", "--load-format", "dummy"]
    report = json.loads(run("bench", *MODEL, *dummy, *sizes, ranks=ranks).stdout)
    counts = {"num_prompts": 3, "input_len": 20, "output_len": 7, "steps": 7, "preemptions": 0}
    assert {name: report[name] for name in counts} == counts
    assert 0 <= report["first_token_seconds"] <= report["seconds"]
    manual = (ROOT / "docs/usage.md").read_text()
    assert [name for name in report if f"`{name}`" not in manual] == []


def test_bench_without_decode_steps_and_beyond_the_context():
    report = json.loads(run("bench", *MODEL, "--input-len", 255, "--output-len", 1).stdout)
    assert report["decode_tokens_per_second"] is None
    refused = run("bench", *MODEL, "--input-len", 255, "--output-len", 2, ranks=2, status=2)
    assert "the context is 256" in only_error(refused.stderr)


def test_the_dumped_graph_has_collectives_only_on_several_ranks():
    run(*PROMPT, "--dump-graph", "split.txt", ranks=2)
    split, whole = Path("split.txt").read_text(), run(*PROMPT, "--dump-graph", "/dev/fd/1").stdout
    for collective in ["all_reduce", "all_gather"]:
        assert collective in split
        assert collective not in whole
    assert "layers.2.self_attn" in whole


def test_symmetric_memory_is_declined_with_a_note_on_the_cpu():
    result = run(*PROMPT, "--nccl-symmetric-memory", ranks=2)
    assert result.stderr.count("going on without --nccl-symmetric-memory") == 1
    assert result.stdout == run(*PROMPT, ranks=2).stdout


@pytest.mark.parametrize("command", ["run-batch", "plan", "status", "convert", "bench", "serve"])
def test_every_flag_in_the_help_is_in_the_manual(command):
    result = run(command, "--help")
    assert result.stderr == ""
    flags = set(re.findall(r"--[a-z-]+", result.stdout))
    assert len(flags) > 3
    assert flags <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/usage.md").read_text()))


def test_a_job_on_the_cpu_does_not_load_cublaslt():
    loaded = run(*PROMPT, env={"LD_DEBUG": "files"}).stderr
    assert "libmpi" in loaded
    assert "libcublasLt" not in loaded


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_version_is_printed_once(ranks):
    number = r"\d+\.\d+\.\d+"
    lines = rf"infer_dist {number}\nCUDA: (none|\d+\.\d+, cuBLASLt {number})\nNCCL: (none|{number})\n"
    found = re.fullmatch(
        rf"{lines}MPI: Open MPI v({number})\nHDF5: {number}\n", run("--version", ranks=ranks).stdout
    )
    assert found[3] in subprocess.check_output(["mpirun", "--version"], text=True)
