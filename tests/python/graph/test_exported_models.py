"""Models as PyTorch exports them, against ONNX Runtime."""

import re

import numpy as np
import pytest

from building import assert_close, kernels_of, reference
from exported import EXPORTS, FIXTURES, check_decoding, inputs_for, llama
from infer_dist import Graph

each_export = pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)


@each_export
def test_they_equal_onnx_runtime_at_any_shape(path, device):
    graph = Graph(path, device=device)
    for batch, tokens in (1, 16), (3, 9), (1, 16), (1, 16):
        inputs = inputs_for(path, batch, tokens)
        assert_close(graph.run(inputs), reference(path, inputs))
    assert graph.report()[2:] == (2, 1 if device == "cuda" else 0)


@each_export
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 0.01), ("bfloat16", 0.06)])
def test_they_run_in_16_bits(path, device, dtype, tolerance):
    graph = Graph(path, device=device, dtype=dtype)
    inputs = inputs_for(path, 3)
    assert_close(graph.run(inputs), reference(path, inputs), tolerance)
    assert re.search(rf" {dtype}\[.*= (matmul|convolution)", graph.report().graph)
    assert not re.search(r"float32\[.*= (dense_attention|convolution)", graph.report().graph)


@each_export
def test_what_the_exporter_spelt_out_is_fused(path):
    graph = Graph(path, device="cpu")
    graph.run(inputs_for(path, 2))
    kernels = kernels_of(graph)
    if path.name.startswith("resnet"):
        # Apart from the convolutions there is one change of layout, two pools and the classifier.
        assert [op for op in kernels if op != "convolution"] == ["pointwise", "pool", "reduce", "matmul"]
        return
    assert (kernels.count("dense_attention"), kernels.count("normalize")) == (2, 5)
    assert kernels.count("matmul") == 2 * 4 + (0 if path.name.startswith("bert") else 1)
    assert "softmax" not in kernels
    assert len(re.findall(r"matmul\(.*\) gelu", graph.report().graph)) == (0 if "llama" in path.name else 2)


@pytest.mark.parametrize("exporter", ["old", "new"])
def test_a_text_that_is_padded_on_the_left(device, exporter):
    path = FIXTURES / f"gpt2-{exporter}.onnx"
    inputs = inputs_for(path, 3)
    inputs["attention_mask"] = inputs["attention_mask"][:, ::-1]
    expected = reference(path, inputs)
    assert_close(Graph(path, device=device).run(inputs), expected)
    assert_close(Graph(path, device=device, dtype="float16").run(inputs), expected, 0.01)


def test_plans_are_bounded_and_share_their_weights():
    path = FIXTURES / "bert-new.onnx"
    graph = Graph(path, device="cpu")

    def kibibytes_after(tokens):
        graph.run(inputs_for(path, 1, tokens))
        return float(re.search(r"weights ([\d.]+) KiB", graph.report().summary)[1])

    sizes = [kibibytes_after(tokens) for tokens in [2, 3, *range(4, 19), 18, 3, 2]]
    assert sizes[1] < 1.05 * sizes[0]
    assert graph.report().plans == 18  # only the oldest had to be compiled again


@pytest.mark.parametrize(("dtype", "outputs"), [(np.float32, 1), (np.float32, 3), (np.float16, 1)])
def test_a_llama_decodes_from_one_captured_graph(device, dtype, outputs):
    graph = Graph(llama(cached=True, dtype=dtype, outputs=outputs), device=device)
    check_decoding(graph, 2e-5 if dtype == np.float32 else 0.02)
    assert graph.report()[2:] == (2, 1 if device == "cuda" else 0)


def test_the_published_minilm(device):
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError:
        pytest.skip("the hub cannot be reached")
    inputs = inputs_for(FIXTURES / "bert", 3, 20)
    inputs |= {"input_ids": 600 * inputs["input_ids"], "token_type_ids": inputs["input_ids"] % 2}
    graph = Graph(path, device=device)
    assert_close(graph.run(inputs), reference(path, inputs))
    assert kernels_of(graph).count("dense_attention") == 6
