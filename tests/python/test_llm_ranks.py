"""Scripts in processes of their own, alone and under mpirun."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

import harness
from llm_support import ROOT, TEMPLATE, TINY, trained_further
from private_slurm import private_slurm, why_slurm_cannot_start

IMPORTS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
PRELUDE = """
import os, signal, sys, threading, time
import pytest
from infer_dist import LLM, SamplingParams
from llm_support import *
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
ENDLESS = ["It was"] * 50, SamplingParams(n=10000, max_tokens=400, ignore_eos=True)
def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())
"""


def run_python(*arguments, ranks=None, status=0):
    launcher = harness.mpirun(ranks) if ranks else []
    with harness.start([*launcher, sys.executable, *arguments], env=IMPORTS) as process:
        return harness.finish(process, status)


def run_script(text, *arguments, **settings):
    return run_python("-c", PRELUDE + textwrap.dedent(text), *arguments, **settings)


def test_pytorch_can_be_imported_after_the_engine():
    pytest.importorskip("torch")
    assert run_python("-c", "import infer_dist, torch; print(torch.ones(2).sum().item())").stdout == "2.0\n"


def test_every_layout_gives_all_ranks_the_same_results(device, tmp_path):
    script = """
        later, device = sys.argv[1:]
        for layout in "tensor", "pipeline", "data":
            llm = load(device=device, share_gpu=True, **{f"{layout}_parallel_size": 2})
            check_equals_transformers(llm)
            check_equals_transformers(llm)
            llm.load_weights(later)
            before = answers(llm)
            llm.sleep()
            llm.wake_up()
            check_same(answers(llm), before)
            with pytest.raises(ValueError, match="prompt 1: the prompt is empty"):
                llm.generate(["a", ""])
            outputs = llm.generate(["It was", "He"], SamplingParams(n=2, stop=" the"))
            say(llm.rank, before[0], [sample.token_ids for output in outputs for sample in output.outputs])
    """
    lines = run_script(script, trained_further(tmp_path / "later"), device, ranks=2).stdout.splitlines()
    assert sorted(line[0] for line in lines) == list("000111")
    assert len({line[2:] for line in lines}) == 1


def test_ranks_of_mpi4py():
    script = """
        from mpi4py import MPI
        world = load(tensor_parallel_size=2)
        alone = load(comm=MPI.COMM_WORLD.Split(RANK))
        backwards = load(comm=MPI.COMM_WORLD.Split(0, -RANK))
        (own,) = alone.generate([RANK + 5], GREEDY)
        for llm in world, alone, backwards:
            check_equals_transformers(llm)
        with pytest.raises(ValueError, match="intracommunicator"):
            load(comm=MPI.COMM_NULL)
        say(world.rank, alone.rank, backwards.rank, MPI.COMM_WORLD.allgather(own.prompt_token_ids))
        MPI.Finalize()
        time.sleep(RANK / 2)
        with pytest.raises(RuntimeError, match="MPI has ended"):
            world.generate("It")
    """
    assert sorted(run_script(script, ranks=2).stdout.splitlines()) == ["0 0 1 [[5], [6]]", "1 0 0 [[5], [6]]"]


def test_ranks_of_srun():
    if reason := why_slurm_cannot_start():
        (pytest.fail if os.environ.get("INFER_DIST_TEST_SLURM") else pytest.skip)(reason)
    script = [sys.executable, "-c", PRELUDE + "llm = load(); check_equals_transformers(llm); say(llm.rank)"]
    srun = ["srun", "--ntasks=2", "--mem=1G"]
    with private_slurm() as slurm:
        assert sorted(slurm.call(*srun, "--mpi=pmix", *script, env=IMPORTS).stdout.split()) == ["0", "1"]
        assert "srun --mpi=pmix" in slurm.call(*srun, *script, env=IMPORTS, status=1).stderr


def test_ranks_that_differ_get_an_error_and_slow_ones_none():
    script = """
        with pytest.raises(ValueError, match="rank 1 .* call of LLM differs"):
            load(seed=RANK)
        llm = load(distributed_timeout_seconds=2)
        with pytest.raises(ValueError, match="call of LLM.generate differs"):
            llm.generate(f"Chapter {RANK}")
        with pytest.raises(ValueError, match="calls LLM.sleep where rank 0 calls LLM.generate"):
            llm.sleep() if RANK else llm.generate("It")
        for slow in 0, 1:
            time.sleep(2.5 * (RANK == slow))
            llm.generate("It")
        from mpi4py import MPI
        say(MPI.COMM_WORLD.allreduce(1))
    """
    assert run_script(script, ranks=2).stdout == "2\n2\n"


def test_ctrl_c_on_any_rank_ends_the_call_on_all():
    script = """
        for layout in "tensor", "data":
            llm = load(**{f"{layout}_parallel_size": 2})
            for interrupted in 1, 0:
                llm.generate("It")
                if RANK == interrupted:
                    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                with pytest.raises(KeyboardInterrupt):
                    llm.generate(*ENDLESS)
            check_equals_transformers(llm)
        say("done")
    """
    assert run_script(script, ranks=2).stdout == "done\ndone\n"


@pytest.mark.parametrize(
    ("others_wait_in", "message"),
    [
        ("llm.generate('It')", "rank 1 has reached the end of its script"),
        ("MPI.COMM_WORLD.Barrier()", "has failed"),
    ],
)
def test_a_script_that_fails_on_one_rank_ends_the_job(others_wait_in, message):
    script = f"""
        from mpi4py import MPI
        llm = load(distributed_timeout_seconds=2)
        assert RANK == 0, "a mistake"
        {others_wait_in}
    """
    stderr = run_script(script, ranks=2, status=1).stderr
    assert "a mistake" in stderr
    assert message in stderr


def test_ctrl_c_while_loading_returns_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")  # writing to it blocks for good, as a slow download would for long
    script = """
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            load(dump_graph=sys.argv[1])
        sys.exit(7)
    """
    run_script(script, tmp_path / "pipe", status=7)


def test_a_forked_child_gets_an_error_and_leaves_the_parent_alone():
    script = """
        llm = load()
        if os.fork() == 0:
            with pytest.raises(RuntimeError, match="spawn"):
                llm.generate("It")
            sys.exit(7)
        say(os.waitstatus_to_exitcode(os.wait()[1]))
        check_equals_transformers(llm)
    """
    assert run_script(script).stdout == "7\n"


def test_without_the_engines_module_the_import_says_what_is_missing():
    with harness.start(
        [sys.executable, "-S", "-c", "import infer_dist"], env={"PYTHONPATH": str(ROOT / "python")}
    ) as process:
        assert "ImportError: only infer_dist_attention is installed" in harness.finish(process, 1).stderr


def test_the_examples(tmp_path):
    assert (
        f"```python\n{(ROOT / 'examples/generate.py').read_text()}```"
        in (ROOT / "docs/python.md").read_text()
    )
    lines = run_python(ROOT / "examples/generate.py", TINY).stdout.splitlines()
    assert [line.split(" -> ")[0] for line in lines] == [
        "'It is a truth'",
        "'Mr. Darcy looked'",
        "'The next morning'",
    ]

    (tmp_path / "chat.jinja").write_text(TEMPLATE)
    flags = ["--model", TINY, "--max_tokens=3", "-tp", "1", "--template-file", tmp_path / "chat.jinja"]
    lines = run_python(ROOT / "examples/chat.py", *flags).stdout.splitlines()
    assert len(lines) == 3
    assert lines[2].startswith(r"'system: Answer in one sentence.\nuser: What is tea?\nassistant:' -> ")
