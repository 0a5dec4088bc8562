"""`infer_dist graph`: its files and its output. tests/python/graph tests what it computes."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import ROOT, only_error, run

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

BERT = ROOT / "tests/fixtures/onnx/bert-new.onnx"
TEXT = {"input_ids": np.arange(14).reshape(2, 7), "attention_mask": np.int64([[1] * 7, [1] * 4 + [0] * 3])}
DTYPES = [
    "float32",
    "float16",
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]


@pytest.fixture(autouse=True)
def importer(in_scratch_folder):
    save_file(TEXT, "in.safetensors")
    Path("empty.onnx").touch()
    if "no ONNX importer" in graph("empty.onnx", "--profile", status=2).stderr:
        pytest.skip("this build has no ONNX importer")


def graph(model, *flags, **settings):
    return run("graph", "--model", model, "--device", "cpu", *flags, **settings)


def save_model(path, op, arrays):
    """Applies the op to each array."""
    helper = onnx.helper
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in arrays.items()}
    ports = [
        [helper.make_tensor_value_info(name + end, kind, None) for name, kind in types.items()]
        for end in ["", "/out"]
    ]
    nodes = [helper.make_node(op, [name], [name + "/out"]) for name in arrays]
    onnx.save(
        helper.make_model(
            helper.make_graph(nodes, "test", *ports), opset_imports=[helper.make_opsetid("", 21)]
        ),
        path,
    )


@pytest.mark.parametrize("ranks", [None, 3])
def test_it_equals_onnx_runtime_and_reports_its_speed(ranks):
    flags = [
        "-i",
        "in.safetensors",
        "-o",
        "out.safetensors",
        "--repeat",
        3,
        "--profile",
        "--dump-graph",
        "graph.txt",
    ]
    result = graph(BERT, *flags, ranks=ranks)
    (expected,) = onnxruntime.InferenceSession(BERT).run(None, TEXT)
    np.testing.assert_allclose(load_file("out.safetensors")["output"], expected, atol=2e-5)
    assert json.loads(result.stdout)["runs"] == 3
    assert "2  dense_attention" in result.stderr
    assert ("replicated" in result.stderr) == ("all_reduce" in Path("graph.txt").read_text()) == bool(ranks)


def test_every_dtype_in_both_formats():
    arrays = {f"/group/{dtype}": np.array([[0, 1, -3]]).astype(dtype) for dtype in DTYPES}
    arrays |= {"scalar": np.array(2, np.float32), "empty": np.zeros((0, 2), np.int32)}
    save_model("m.onnx", "Identity", arrays)
    with h5py.File("in.h5", "w") as file:
        for name, array in arrays.items():
            swapped = array.astype(array.dtype.newbyteorder(">"))
            file.create_dataset(name, data=swapped, compression="gzip" if array.size > 1 else None)
    save_file(arrays, "in.safetensors")
    graph("m.onnx", "-i", "in.h5", "-o", "out.safetensors")
    graph("m.onnx", "-i", "in.safetensors", "-o", "out.h5")
    with h5py.File("out.h5") as file:
        from_hdf5 = {name.replace("%2F", "/"): file[name][...] for name in file}
    for outputs in load_file("out.safetensors"), from_hdf5:
        for name, array in arrays.items():
            np.testing.assert_array_equal(outputs[name + "/out"], array, strict=True)


def test_files_for_each_rank():
    for rank in range(2):
        arrays = {"x": np.float32([1, 10 * rank])}
        save_model(f"m{rank}.onnx", "AllReduceSum", arrays)
        save_file(arrays, f"in{rank}.safetensors")
    graph("m{rank}.onnx", "-i", "in{rank}.safetensors", "-o", "out{rank}.safetensors", ranks=2)
    assert [load_file(f"out{rank}.safetensors")["x/out"].tolist() for rank in range(2)] == [[2, 10]] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-i", "in.safetensors"], "give -o FILE"),
        (["-i", "in.safetensors", "-o", "out.npz"], "must end in .safetensors, .h5 or .hdf5"),
        (["-i", "in.safetensors", "-o", "in.safetensors"], "would overwrite the input"),
        (["-i", "in.safetensors", "-o", "absent/out.h5"], "its folder does not exist"),
        (["-i", "in.safetensors", "-i", "in.safetensors", "-o", "out.h5"], "two of the input files"),
        (["-i", "double.h5", "-o", "out.h5"], "float64, which is not supported"),
        (["-i", "large.safetensors", "-o", "out.h5"], "index 130 is out of range for a length of 50"),
        (["-o", "out.h5"], 'input "input_ids" is missing'),
    ],
)
def test_refusals_leave_the_files_alone(flags, message):
    with h5py.File("double.h5", "w") as file:
        file["input_ids"] = np.zeros(3)
    save_file(TEXT | {"input_ids": 10 * TEXT["input_ids"]}, "large.safetensors")
    Path("out.h5").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert message in only_error(graph(BERT, *flags, status=2).stderr)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
