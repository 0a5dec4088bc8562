"""What cannot run gets one message and exit code 2, and changes no file."""

import gzip
import json
import lzma
import os
import re
import shutil
from pathlib import Path

import h5py
import pytest

from harness import MODELS, PROGRAM, TINY, convert, finish, mpirun, only_error, run, start, to_lines

JOB = ["--model", MODELS / "llama", "--device", "cpu", "-i", "requests.jsonl", "-o", "results.jsonl"]
alone_and_under_mpirun = pytest.mark.parametrize("ranks", [None, 2])


@pytest.fixture(autouse=True)
def request_file(tmp_path):
    (tmp_path / "requests.jsonl").write_text(to_lines([{"prompt": [1, 5, 9], "max_tokens": 2}]))


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(*flags, **settings):
    """The message for JOB, where `flags` override its own."""
    before = files()
    result = run(*JOB, *flags, status=2, **settings)
    assert files() == before
    assert result.stdout == ""
    return only_error(result.stderr)


def edited_model(**changes):
    path = shutil.copytree(MODELS / "llama", Path("model")) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parent


WRONG_FLAGS = {
    "--max-token 5": 'unknown flag "--max-token"',
    "-xp 2": 'unknown flag "-xp"',
    "-output=other.jsonl": 'unknown flag "-output"',
    "stray": 'unexpected argument "stray"',
    "--seed": "--seed needs a value",
    "-o --overwrite": "-o needs a value",
    "-o=": "-o is empty",
    "--max-tokens many": "--max-tokens",
    "--seed 9223372036854775808": "--seed",
    "--max-num-seqs 0": "--max-num-seqs",
    "--temperature -1": "--temperature must be",
    "--dtype int8": "bfloat16,float16,float32",
    "--attention-backend flash": "auto,native,mma_sync,cudnn",
    "--attention-backend cudnn": "cudnn needs a GPU, but --device is cpu",
    "--attention-backend mma_sync": "mma_sync needs a GPU, but --device is cpu",
    "-tp 3": "mpirun -np 3",
    "-dp 3": "--data-parallel-size is 3",
    "--prompt text": "either -i REQUESTS or --prompt",
    "--max-model-len 257": "only 256 positions",
    "--model absent/model": "no file or folder",
    "-i absent.jsonl": "absent.jsonl: No such file",
    "-o absent/results.jsonl": "cannot write the output absent/results.jsonl",
    "-o results.parquet": "results are JSON lines, not .parquet",
    "-o requests.jsonl --overwrite": "is also the output",
    "--dump-graph absent/graph.txt": "absent/graph.txt: No such file",
    "--dump-graph ./requests.jsonl": "--dump-graph",
}


@alone_and_under_mpirun
@pytest.mark.parametrize("flags", WRONG_FLAGS)
def test_a_wrong_flag(flags, ranks):
    assert WRONG_FLAGS[flags] in refusal(*flags.split(), ranks=ranks)


@alone_and_under_mpirun
def test_cuda_without_a_device(ranks):
    assert "--device cpu" in refusal("--device", "cuda", ranks=ranks, env={"CUDA_VISIBLE_DEVICES": ""})


@alone_and_under_mpirun
def test_an_attention_backend_of_the_gpu_without_a_device(ranks):
    flags = ["--device", "auto", "--attention-backend", "cudnn"]
    assert "needs a GPU, but there is none" in refusal(*flags, ranks=ranks, env={"CUDA_VISIBLE_DEVICES": ""})


@alone_and_under_mpirun
@pytest.mark.parametrize("name", ["model.h5", "shard-00002-of-00002.h5"])
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_damaged_checkpoint(damage, name, ranks):
    convert(MODELS / "llama", "checkpoint", "--shards", 2)
    path = Path("checkpoint", name)
    if damage == "cut":
        os.truncate(path, path.stat().st_size // 2)
    else:
        path.unlink()
    assert name in refusal("--model", "checkpoint", ranks=ranks)


@alone_and_under_mpirun
def test_a_flipped_bit_that_only_the_last_rank_reads(ranks):
    convert(MODELS / "llama", "checkpoint", "--shards", 1)
    with h5py.File("checkpoint/shard-00001-of-00001.h5", "r+") as shard:
        shard["lm_head.weight/0_0"][-1, 0] ^= 1
    message = refusal("--model", "checkpoint", ranks=ranks)
    assert "shard-00001-of-00001.h5" in message
    assert "lm_head.weight" in message
    assert message.startswith("error: rank 1 on ") == (ranks == 2)


@alone_and_under_mpirun
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "these are: bloom, gemma2"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "dynamic"),
        ({"num_hidden_layers": 4}, "layers.3"),
        ({"intermediate_size": 101}, "mlp"),
    ],
)
def test_a_config_that_is_unsupported_or_does_not_match_the_weights(changes, words, ranks):
    assert words in refusal("--model", edited_model(**changes), ranks=ranks)


@alone_and_under_mpirun
def test_a_model_too_large_for_the_memory(ranks):
    huge = edited_model(hidden_size=65536, intermediate_size=1 << 20, num_hidden_layers=200)  # 75 TiB
    assert "does not fit in memory" in refusal("--model", huge, "--load-format", "dummy", ranks=ranks)


@pytest.mark.parametrize("name", ["generation_config.json", "tokenizer.json", "tokenizer_config.json"])
def test_an_empty_file_in_the_model_is_not_taken_for_an_absent_one(name):
    (edited_model() / name).write_text("")
    assert f"{name} is empty" in refusal("--model", "model")


@pytest.mark.parametrize("remedy", ["xzcat", "zcat", "with tr", "--template"])
def test_a_request_file_of_another_form(remedy):
    line = b'{"prompt": [1, 5, 9]}'
    forms = {
        "xzcat": gzip.compress(lzma.compress(line)),
        "--template": b"id,prompt\n1,Hello\n",
        "zcat": gzip.compress(gzip.compress(line)),
        "with tr": line + b"\r" + line + b"\r",
    }
    Path("requests.jsonl").write_bytes(forms[remedy])
    assert f" {remedy}" in refusal()


def test_a_template_that_the_prompt_would_not_pass_through():
    flags = ["--model", TINY, "--prompt", "Hi", "--chat-template", "{{ messages[0].content }}"]
    assert "only with --chat" in only_error(run(*flags, status=2).stderr)


def test_more_ranks_than_heads():
    assert "run at most 3" in refusal("--model", MODELS / "gpt2", ranks=4)


@pytest.mark.parametrize("flag", ["--seed=1", "--attention-backend=native"])
def test_ranks_with_different_flags(flag):
    with start([*mpirun(1), PROGRAM, *JOB, ":", "-np", 1, PROGRAM, *JOB, flag]) as process:
        assert "differ from those of rank 0" in only_error(finish(process, 2).stderr)


@pytest.mark.parametrize("same", [True, False])
def test_ranks_with_different_builds(same):
    program = bytearray(PROGRAM.read_bytes())
    build_id = program.index(b"\x03\0\0\0GNU\0") + 8  # after the type and the owner of its ELF note
    program[build_id] ^= not same
    Path("copy").write_bytes(program)
    Path("copy").chmod(0o755)
    with start([*mpirun(1), PROGRAM, *JOB, ":", "-np", 1, "./copy", *JOB]) as process:
        log = finish(process, 0 if same else 2).stderr
    assert same or "its build or its flags differ" in only_error(log)
    assert Path("results.jsonl").exists() == same


@pytest.mark.parametrize("difference", [None, "config", "weights"])
def test_ranks_that_find_different_models_under_one_name(difference):
    """As on nodes with disks of their own."""
    Path("other").mkdir()
    edited_model(**({"rms_norm_eps": 0.1} if difference == "config" else {})).rename("other/model")
    edited_model()
    if difference == "weights":
        weights = Path("other/model/model.safetensors")
        weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    job = [PROGRAM, *JOB, "--model", "model"]
    with start([*mpirun(1), *job, ":", "-np", 2, "env", "--chdir=other", *job]) as process:
        log = finish(process, 2 if difference else 0).stderr
    assert not difference or re.match(
        "error: rank 1 .*other/model is not the one that rank 0", only_error(log)
    )
    assert bool(list(Path().glob("results*"))) != bool(difference)


def test_another_attention_backend_makes_no_other_job():
    run(*JOB)
    before = files()
    assert "complete" in run(*JOB, "--attention-backend", "native").stderr
    assert files() == before


def test_the_output_of_another_job():
    run(*JOB)
    assert "--overwrite" in refusal("--seed", 1, ranks=2)
    assert "--overwrite" in refusal("--model", MODELS / "gpt2")
    run(*JOB, "--model", MODELS / "gpt2", "--overwrite")
    assert json.loads(Path("results.jsonl").read_text())["response"]["body"]["model"] == "gpt2"
