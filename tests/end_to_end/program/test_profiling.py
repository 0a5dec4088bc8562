"""bench's --one-rank-of and --profile, and the NVTX ranges."""

import collections
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, MODELS, SUPPORT, only_error, read_profiles, run

# 3 layers, 72 wide, with 9 query heads and 3 KV heads of 16, an MLP of 100 and 211 tokens.
BENCH = ["bench", "--model", MODELS / "llama", "--device", "cpu"]


@pytest.mark.parametrize(
    ("ranks", "heads", "kv_heads", "mlp", "vocabulary"),
    [(1, 9, 3, 104, 216), (3, 3, 1, 40, 72), (9, 1, 1, 16, 24)],
)
def test_one_rank_reads_its_share_and_no_more(ranks, heads, kv_heads, mlp, vocabulary):
    sizes = ["--input-len", 20, "--output-len", 8, "--num-prompts", 2]
    report = json.loads(run(*BENCH, *sizes, "--one-rank-of", ranks, "--dump-graph", "graph.txt").stdout)
    assert not re.search("all_reduce|all_gather", Path("graph.txt").read_text())
    # Matrices stay in bfloat16, and the rest is float32. The seven decode steps attend to 21 to 27 tokens.
    matrices = 72 * (3 * (2 * 16 * (heads + kv_heads) + 3 * mlp) + vocabulary + 2)
    norms, cache = 7 * 72, 2 * 24 * 3 * 2 * 16 * kv_heads
    assert report["decode_step_bytes"] == 2 * matrices + 4 * (norms + cache)
    steps_per_second = report["decode_tokens_per_second"] / 2
    assert report["decode_gigabytes_per_second"] == pytest.approx(
        report["decode_step_bytes"] * steps_per_second / 1e9, rel=0.01, abs=0.01
    )


def test_one_rank_is_refused_among_others_or_without_a_head():
    assert "the job has 2" in only_error(run(*BENCH, "--one-rank-of", 2, ranks=2, status=2).stderr)
    assert "9 attention heads" in only_error(run(*BENCH, "--one-rank-of", 10, status=2).stderr)


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_profile_has_every_kind_of_step_and_every_layer(ranks):
    sizes = ["--input-len", 100, "--output-len", 9, "--num-prompts", 3, "--max-num-batched-tokens", 100]
    result = run(*BENCH, *sizes, "--profile", ranks=ranks)
    assert json.loads(result.stdout)["steps"] == json.loads(run(*BENCH, *sizes).stdout)["steps"]
    profiles = read_profiles(result.stderr)
    assert list(profiles) == ["prefill", "mixed", "decode"]
    for lines in profiles.values():
        *ops, total, whole = lines
        launches = collections.Counter()
        for line in ops:
            launches[line["op"].split()[0]] += line["launches"]
        assert (launches["linear"], launches["attention"], launches["all_reduce"]) == (
            13,
            3,
            7 if ranks else 0,
        )
        assert total["us"] == pytest.approx(sum(line["us"] for line in ops), abs=0.05 * len(lines))
        assert min(whole["us"], total["us"]) > 0


def test_the_profiles_floors():
    wide = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 3, "head_dim": 64}
    Path("config.json").write_text(json.dumps(json.loads((MODELS / "llama/config.json").read_text()) | wide))
    flags = ["--model", ".", "--load-format", "dummy", "--input-len", 200, "--output-len", 1, "--profile"]
    lines = {
        (line["op"], line["rows"]): line for line in read_profiles(run(*BENCH, *flags).stderr)["prefill"]
    }
    # The last layer's MLP takes only the row that needs logits.
    down, last = lines["linear 512x1024", 200], lines["linear 512x1024", 1]
    assert (down["launches"], last["launches"]) == (2, 1)
    assert down["GFLOP"] == round(2 * 2 * 200 * 512 * 1024 / 1e9, 2)
    assert down["MB"] == round(2 * (2 * 512 * 1024 + 4 * 200 * (512 + 1024)) / 1e6, 2)
    assert last["GB/s"] == pytest.approx(last["MB"] / last["us"] * 1e3, rel=0.02, abs=1)
    assert lines["attention", 200]["GFLOP"] == round(3 * 4 * 9 * 64 * 200 * 201 / 2 / 1e9, 2)


def test_nvtx_ranges_are_balanced_and_nested():
    if "core/base/nvtx_range.cpp" not in (BUILD / "compile_commands.json").read_text():
        pytest.skip("this build has no NVTX ranges")
    headers = re.search(r"NVTX_INCLUDE_DIR:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    source = SUPPORT / "nvtx_recorder.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-DNVTX_NO_IMPL", "-I", headers, source, "-o", "recorder.so"], check=True
    )
    recorder = {"NVTX_INJECTION64_PATH": str(Path("recorder.so").resolve())}
    result = run(*BENCH, "--input-len", 20, "--output-len", 5, env=recorder)

    stacks, ranges = collections.defaultdict(list), collections.Counter()
    for thread, name in re.findall(r"nvtx infer_dist (\d+) (?:pop|push (.*))", result.stderr):
        if name:
            stacks[thread].append(name)
            ranges[tuple(stacks[thread])] += 1
        else:
            stacks[thread].pop()
    assert not any(stacks.values())
    assert [ranges[name,] for name in ("pack", "launch", "wait", "retire")] == [5] * 4
    assert ranges["launch", "attention"] == 5 * 3
    assert {"plan", "load weights", "bind", "schedule"} <= {path[-1] for path in ranges}
