"""Kinds of arrays and of files, and what is refused."""

import numpy as np
import onnx
import pytest
from onnx import helper

from building import Model, port
from exported import FIXTURES, inputs_for, llama
from infer_dist import Graph


def affine():
    m = Model()
    return m.finish(m.Relu(m.Add(m.input("x", ["n", 300]), np.arange(300, dtype=np.float32))))


def check_affine(model, **settings):
    x = -np.ones((2, 300), np.float32)
    np.testing.assert_array_equal(
        Graph(model, device="cpu", **settings).run({"x": x})["y0"], np.maximum(x + np.arange(300), 0)
    )


def test_arrays_in_any_layout(device):
    graph = Graph(affine(), device=device)
    assert graph.inputs == [("x", "float32", ["n", 300])]
    x = np.random.default_rng(0).standard_normal((4, 300), np.float32)
    unaligned = np.frombuffer(b"-" + x.tobytes(), np.float32, offset=1).reshape(4, 300)
    for given in np.asfortranarray(x), x[::-1], x.astype(">f4"), unaligned, x[:0]:
        np.testing.assert_array_equal(
            graph.run({"x": given})["y0"], np.maximum(given + np.arange(300, dtype="f4"), 0)
        )


def test_outputs_are_not_overwritten_by_later_runs(device):
    graph = Graph(affine(), device=device)
    outputs = [graph.run({"x": np.full((1, 300), value, np.float32)})["y0"] for value in range(3)]
    graph.close()
    assert [output[0, 0] for output in outputs] == [0, 1, 2]


def test_tensors_stay_on_their_device(device):
    torch = pytest.importorskip("torch")
    graph = Graph(affine(), device=device)
    x = torch.ones(300, 2, device=device, requires_grad=True).T
    for _ in range(4):
        x = torch.as_tensor(graph.run({"x": x})["y0"])
    assert x.device.type == device
    assert x[1].tolist() == [1 + 4 * column for column in range(300)]
    if device == "cuda":
        kept = graph.run({"x": x.cpu().numpy()}, on_gpu=True)["y0"]
        assert torch.from_dlpack(graph.run({"x": kept})["y0"])[0, 1] == 7
        assert graph.run({"x": x.flatten()[1:301][None]})["y0"][0, 0] == 5  # not aligned


def test_state_on_the_gpu_is_updated_in_place(device):
    torch = pytest.importorskip("torch")
    caches = {name: torch.zeros(2, 3, 300, 16, device=device) for name in ["k0", "v0", "k1", "v1"]}
    graph = Graph(llama(cached=True, outputs=3), device=device)
    for position in 7, 9:
        step = {"input_ids": np.int64([[1], [2]]), "position_id": np.int64([[position], [0]])}
        written = torch.as_tensor(graph.run(step | (caches if position == 7 else {}))["y1"])
    assert written[0, 0].any(dim=1).nonzero().flatten().tolist() == [7, 9]
    assert torch.equal(caches["k0"].cpu(), written) == (device == "cuda")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r'input "x" is missing; the model takes "x" float32\[n, 300\]'),
        ({"X": np.zeros((1, 300), np.float32)}, 'no input "X"'),
        ({"x": np.zeros((1, 301), np.float32)}, r"float32\[1, 301\], but the model takes float32\[n, 300\]"),
        ({"x": np.zeros((1, 300), np.float16)}, r"is float16\[1, 300\]"),
        ({"x": np.zeros((1, 300))}, "is not of float32"),
        ({"x": "text"}, "is not of float32"),
    ],
)
def test_wrong_inputs(inputs, message):
    graph = Graph(affine(), device="cpu")
    with pytest.raises(ValueError, match=message):
        graph.run(inputs)
    assert graph.run({"x": np.ones((1, 300), np.float32)})["y0"][0, 0] == 1


@pytest.mark.parametrize("token", [50, -51, 2**40])
def test_an_index_out_of_range_is_an_error_in_any_run(device, token):
    path = FIXTURES / "bert-old.onnx"
    graph, inputs = Graph(path, device=device), inputs_for(path, 2)
    before = [graph.run(inputs)["output"] for _ in range(2)]
    with pytest.raises(
        ValueError, match=f"word_embeddings/Gather.: index {token} is out of range for a length of 50"
    ):
        graph.run(inputs | {"input_ids": np.where(np.arange(11) == 7, token, inputs["input_ids"])})
    np.testing.assert_array_equal(graph.run(inputs)["output"], before[0])


@pytest.mark.parametrize("positions", [[300], [-1], [5, 7]])
def test_a_wrong_cache_position(device, positions):
    graph = Graph(llama(cached=True, outputs=3), device=device)
    with pytest.raises(ValueError, match="out of range|must be consecutive"):
        graph.run(
            {"input_ids": np.ones((2, len(positions)), np.int64), "position_id": np.int64([positions] * 2)}
        )
    cache = graph.run({"input_ids": np.int64([[1], [1]]), "position_id": np.int64([[0], [0]])})["y1"]
    assert not cache[:, :, 7:].any()


@pytest.mark.parametrize(
    ("cache", "reader", "message"),
    [
        (lambda m: m.Identity("keys"), lambda m: "q", "must be an input of the graph"),
        (lambda m: "keys", lambda m: m.Neg("keys"), "nothing else may read it"),
        (lambda m: "values", lambda m: "q", "nothing else may read it"),
    ],
)
def test_a_cache_belongs_to_its_node_alone(cache, reader, message):
    m = Model()
    shapes = {"keys": (1, 1, 4, 8), "values": (1, 1, 4, 8), "q": (1, 1, 1, 8)}
    inputs = {m.input(name, shape): np.ones(shape, np.float32) for name, shape in shapes.items()}
    model = m.finish(reader(m), m.AttentionKVCache(cache(m), "values", "q", "q", "q", [[1]]))
    with pytest.raises(ValueError, match=message):
        Graph(model, device="cpu").run(inputs)


def test_all_unsupported_ops_are_named_at_once():
    m = Model()
    x = m.input("x", [3])
    model = m.finish(m.If(m.NonZero(x)), m.Det(m.Det(x)), m.FusedGemm(x, domain="com.microsoft"))
    with pytest.raises(ValueError) as refusal:
        Graph(model)
    assert str(refusal.value) == (
        'these ops are not supported: "Det" (2 nodes), "If" (1 node, control flow), '
        '"NonZero" (1 node, its shape depends on the data), "com.microsoft.FusedGemm" (1 node)'
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m, x: m.Relu(x, slope=2.0), r'\(Relu\): its attribute "slope" is not supported'),
        (lambda m, x: m.Relu(x, x), "its input 1 is not supported"),
        (lambda m, x: m.Add(x, np.zeros(4, np.float32)), r"\[2, 3\] and \[4\] cannot be broadcast"),
        (lambda m, x: m.Add(x, np.zeros(3)), "float64 is not supported"),
        (lambda m, x: m.Add(x, "nowhere"), 'reads "nowhere", which nothing defines'),
        (lambda m, x: m.Neg(m.Add(x, "v1_0")), "the graph has a cycle through node"),
        (lambda m, x: m.Gather(x, [0, 2]), "index 2 is out of range for a length of 2"),
        (lambda m, x: m.Expand(x, m.ArgMax(x, keepdims=0)), 'its shape depends on the data in "x"'),
        (lambda m, x: m.Expand(x, [2**30, 2**30, 2, 3]), r"over 2\^40 elements"),
        (lambda m, x: m.Reshape(x, [1] * 8 + [6]), "more than 8 axes"),
        (lambda m, x: m.Concat(x, np.zeros((0, 5), np.float32), axis=0), "cannot be joined"),
        (lambda m, x: m.BatchNormalization(m.ReduceSum(x, keepdims=0), x, x, x, x), "BatchNormalization"),
        (lambda m, x: m.Resize(m.Cast(x, to=6), "", "", [2, 6], mode="linear"), "more than 16 bits"),
        (lambda m, x: m.Shape(x), "is declared as float32, but is computed as int64"),
        (lambda m, x: m.Broadcast(x, root=1), "its root is rank 1, but the job has 1"),
    ],
)
def test_wrong_graphs(build, message):
    m = Model()
    model = m.finish(build(m, m.input("x", [2, 3])))
    with pytest.raises(ValueError, match=message):
        Graph(model, device="cpu").run({"x": np.zeros((2, 3), np.float32)})


def test_damaged_files(tmp_path):
    whole = affine().SerializeToString()
    for contents in b"", b"text", whole[: len(whole) // 2]:
        (tmp_path / "m.onnx").write_bytes(contents)
        with pytest.raises(ValueError, match="m.onnx: it is damaged, cut short, or not an ONNX model"):
            Graph(tmp_path / "m.onnx")


def test_nodes_in_any_order():
    model = affine()
    model.graph.node.reverse()
    check_affine(model)


def test_external_data_must_lie_in_the_models_folder(tmp_path):
    path = tmp_path / "model/m.onnx"
    (tmp_path / "model/data").mkdir(parents=True)
    onnx.save(affine(), path, save_as_external_data=True, location="data/weights")
    check_affine(path)

    model = onnx.load(path, load_external_data=False)
    outside = tmp_path / "secret"
    outside.write_bytes(bytes(1200))
    (tmp_path / "model/link").symlink_to(outside)
    (tmp_path / "model/short").write_bytes(bytes(10))
    messages = dict.fromkeys(["../secret", str(outside), "link"], "outside the model's folder")
    for location, message in (messages | {"absent": "no such file", "short": "has 10 bytes"}).items():
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match=message):
            Graph(path)


def test_external_data_in_a_hub_cache(tmp_path):
    snapshot = tmp_path / "snapshots/commit"
    snapshot.mkdir(parents=True)
    onnx.save(affine(), snapshot / "m.onnx", save_as_external_data=True, location="m.onnx_data")
    (tmp_path / "blobs").mkdir()
    (snapshot / "m.onnx_data").rename(tmp_path / "blobs/hash")
    (snapshot / "m.onnx_data").symlink_to("../../blobs/hash")
    check_affine(snapshot / "m.onnx")


def test_functions_with_attributes_defaults_and_overloads():
    def function(name, node, **settings):
        return helper.make_function(
            "own", name, ["a"], ["b"], [node], [helper.make_opsetid("", 21)], **settings
        )

    leaky = helper.make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(
        onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    )
    functions = [
        function("F", leaky, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("F", helper.make_node("F", ["a"], ["b"], domain="own", slope=4.0), overload="steep"),
        function("Endless", helper.make_node("Endless", ["a"], ["b"], domain="own")),
    ]
    m = Model()
    x = m.input("x", [1])
    model = m.finish(
        m.F(x, domain="own"), m.F(x, domain="own", slope=2.0), m.F(x, domain="own", overload="steep")
    )
    model.functions.extend(functions)
    assert [y.item() for y in Graph(model, device="cpu").run({"x": np.float32([-1])}).values()] == [
        -0.5,
        -2,
        -4,
    ]
    model.graph.node[0].op_type = "Endless"
    with pytest.raises(ValueError, match='function "own.Endless" calls itself'):
        Graph(model)


def test_an_initializer_that_is_an_input_can_be_replaced():
    model = affine()
    model.graph.input.append(port("c0", np.float32, [300]))
    check_affine(model)
    ones = np.ones((1, 300), np.float32)
    assert (Graph(model, device="cpu").run({"x": ones, "c0": ones[0]})["y0"] == 2).all()
