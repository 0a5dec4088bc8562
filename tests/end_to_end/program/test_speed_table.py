"""bench/speed_table.py, on the CPU with a tiny model in the place of each large one."""

import dataclasses
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import speed_table
from harness import PROGRAM
from model_shapes import llama3_config
from speed_suite import H100_SUITE, Job

SMALL = {"vocab_size": 3008, "max_position_embeddings": 128, "bos_token_id": 3000, "eos_token_id": 3001}
CONFIG = llama3_config(hidden=128, mlp=96, layers=2, heads=16, rotary_factor=8.0, tied=False) | SMALL
SUITE = dataclasses.replace(
    H100_SUITE,
    configs=dict.fromkeys(H100_SUITE.configs, CONFIG),
    one_sequence=Job(1, 16, 4),
    batches=(Job(6, 12, 5, baseline_sequences=3),),
    shared_prefix=Job(4, 40, 2, shared_prefix_len=32),
    prefill_tokens=24,
    tokenizer_size=3000,
    read_bytes=1 << 20,
    layouts=(2, 8),
)


@pytest.fixture
def table(capsys):
    def run_script(*words, suite=SUITE):
        """The cells of each printed row, by the first."""
        common = ["--program", PROGRAM, "--device", "cpu", "--results", "results.json"]
        speed_table.main(suite, [str(word) for word in [*common, *words]])
        rows = [line[2:-2].split(" | ") for line in re.findall(r"^\| .*", capsys.readouterr().out, re.M)]
        return {work: cells for work, *cells in rows}

    return run_script


def saved():
    return json.loads(Path("results.json").read_text())


def test_our_rows_are_measured_and_add_up_over_runs(table):
    assert list(table("--rows", "one_8b")) == ["Work", "8B, one sequence", "8B, KV cache"]
    first = saved()["one_8b"]
    rows = table(
        "--rows", "one_1b", "verify", "share", "start", "prefix", "batch", "text", "reproducible", "serve"
    )
    results = saved()
    assert results["one_8b"] == first
    assert (
        results["share_8"]["decode_step_bytes"]
        < results["share_2"]["decode_step_bytes"]
        < first["decode_step_bytes"]
    )
    assert (results["prefix_on"]["cached_tokens"], results["prefix_off"]["cached_tokens"]) == (3 * 32, 0)
    on, off = (results[name]["job_output_tokens_per_second"] for name in ("prefix_on", "prefix_off"))
    assert rows["8B, 4 × 40 in / 2 out, 32 tokens shared"][2] == f"{on / off:.2f}"
    fixed, free = (results[name]["output_tokens_per_second"] for name in ("reproducible_one_8b", "one_8b"))
    assert rows["8B, one sequence: `--reproducible`"][2] == f"{fixed / free:.2f}"
    assert results["serve"]["completed"] == 6
    assert results["verify"]["drafts"] > 0
    # Both tables, with their headers.
    assert len(rows) == 1 + 16 + 1 + 2
    assert all(cells[0] for cells in rows.values())


def test_fp8_and_experts_stand_beside_the_limit_and_the_published_rate(table):
    Path("results.json").write_text(
        json.dumps({"torch_read": {"read_bytes": 1e9, "seconds": 0.5, "device": "CPU"}})
    )
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "hidden_size": 64, "num_hidden_layers": 1}
    configs = SUITE.configs | {"mixture": H100_SUITE.configs["mixture"] | SMALL | experts}
    suite = dataclasses.replace(SUITE, configs=configs, batches=(Job(6, 12, 5, published_rate=50),))
    rows = table("--rows", "fp8", "one_mixture", "one_8b", suite=suite)
    results = saved()
    assert results["fp8_one_8b"]["weight_bytes"] < results["one_8b"]["weight_bytes"]
    limit = 2e9 / results["one_mixture"]["decode_step_bytes"]
    assert rows["Qwen3-30B-A3B, one sequence"][1] == f"{limit:,.0f} (read bandwidth's limit)"
    rate = results["fp8_batch_12_5"]["job_output_tokens_per_second"]
    assert rows["8B with its cache in FP8, 6 × 12 in / 5 out"][2] == f"{rate / 50:.2f}"


def test_the_baseline_is_measured(table, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")  # compiling would take minutes
    rows = table("--rows", "torch_read", "torch_prefill", "torch_decode", "--warm-seconds", 0)
    prefill, decode = saved()["torch_prefill_12_5"], saved()["torch_decode_12_5"]
    assert (prefill["sequences"], prefill["new_tokens"], decode["context"]) == (2, 12, 14)
    rate = 5 / (prefill["seconds"] / 2 + 5 * decode["seconds"] / 3)
    assert rows["8B, 6 × 12 in / 5 out"] == ["", f"{rate:,.0f} (PyTorch)", ""]


def test_the_baseline_computes_what_transformers_does():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from torch_decoder import Batch, Decoder

    torch.manual_seed(0)
    decoder = Decoder(CONFIG, 2, "cpu", torch.float32)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**CONFIG | {"rope_scaling": None}))
    # In the order of transformers' parameters.
    weights = [decoder.embedding]
    for layer in decoder.layers:
        layer.query_key_value.mul_(8)  # for sharp attention
        weights += [*layer.query_key_value.split([128, 64, 64]), layer.output, *layer.gate_up.chunk(2)]
        weights += [layer.down, layer.attention_norm, layer.mlp_norm]
    model.load_state_dict(
        dict(zip(model.state_dict(), [*weights, decoder.final_norm, decoder.head], strict=True))
    )

    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        prefill = decoder.random_batch(16, 9, 9)
        tokens = prefill.tokens.clone()
        expected = model(tokens).logits[:, -1].argmax(-1)
        decoder.bind(prefill)()
        assert prefill.tokens[:, -1].equal(expected)
        for cache in prefill.caches:
            for half in cache:
                half[:, :, -1] = 0
        decode = Batch(tokens[:, -1:], prefill.caches)
        decoder.bind(decode)()
        assert decode.tokens[:, 0].equal(expected)


def test_merged_results_give_the_table_the_projection_and_the_chart(table):
    card, other = {"device": "card A", "device_bytes": 80 << 30}, {"device": "card B"}
    memory = {"weight_bytes": 16 << 30, "cache_bytes": 56 << 30}
    ours = {
        "one_8b": card | memory | {"output_tokens_per_second": 200},
        "batch_128_128": card | {"job_output_tokens_per_second": 20000},
        "share_8": card | memory | {"decode_tokens_per_second": 160, "decode_gigabytes_per_second": 2700},
    }
    theirs = {
        "torch_one_8b": other | {"sequences": 1, "seconds": 0.00625},
        "torch_prefill_128_128": card | {"sequences": 64, "seconds": 0.256},
        "torch_decode_128_128": card | {"sequences": 2048, "seconds": 0.064},
        "torch_prefill_2048_128": card | {"sequences": 4, "seconds": 0.2},
        "torch_read": card | {"read_bytes": 3e9, "seconds": 0.001},
    }
    Path("results.json").write_text(json.dumps(ours))
    Path("theirs.json").write_text(json.dumps(theirs))
    flags = ["--merge", "theirs.json", "--chart", "chart.svg", "--collective-microseconds", 10]
    assert list(table("--rows", *flags, suite=H100_SUITE).values())[1:] == [
        ["200 tokens/s", "160 (PyTorch)", "1.25, across cards"],
        ["20,000 tokens/s", "16,000 (PyTorch)", "1.25"],
        ["", "20,000 (token ids, greedy)", ""],
        ["2,700 GB/s", "3,000 (read bandwidth)", "0.90"],
        ["56.0 GiB", "64.0 (left by the weights)", "0.88"],
        ["Weights on each", "Measured step, without collectives", "Projected speed"],
        ["16.0 GiB", "6.25 ms", "127 tokens/s"],  # 6.25 ms and 162 times 10 µs
    ]
    assert saved() == ours | theirs
    bars = [int(bar.get("width")) for bar in ElementTree.parse("chart.svg").findall("{*}rect")]
    assert bars[2:] == [350, 280] * 2  # after the legend's two


def test_a_row_that_fails_costs_no_other(table, capsys):
    with pytest.raises(SystemExit, match="these rows failed: share_32$"):
        table("--rows", "share", suite=dataclasses.replace(SUITE, layouts=(2, 32)))
    assert "16 attention heads" in capsys.readouterr().err
    assert list(saved()) == ["share_2"]


def test_refusals_leave_the_results(table):
    with pytest.raises(SystemExit, match="no row begins with 'bach'.*batch_12_5"):
        table("--rows", "bach")
    with pytest.raises(SystemExit, match="no row has both"):
        table("--rows", "--chart", "chart.svg")
    for text, message in [("{", "cannot read results.json"), ('{"a": 1}', "does not hold this script's")]:
        Path("results.json").write_text(text)
        with pytest.raises(SystemExit, match=message):
            table()
        assert Path("results.json").read_text() == text
