"""ONNX's own backend tests. Run with -s to see the counts."""

import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from infer_dist import onnx_backend

MANUAL = Path(__file__).parents[3] / "docs/onnx.md"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
# The only reasons for which a case whose ops we list may be refused.
LIMITS = re.compile(
    r"element type \w+ is not supported|it is not a tensor|dropout in training mode"
    r"|opset [1-6] is not supported|runtimes disagree"
)


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    # Before 1.24, ONNX expected other results for these than ONNX Runtime and PyTorch give.
    outdated = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
    return [
        case for case in cases if not (outdated and re.search("downsample_scales.*align_corners", case.name))
    ]


def listed_ops():
    section = MANUAL.read_text(encoding="utf-8").partition("## Ops")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", "".join(line for line in section.splitlines() if line.startswith("|"))))


def as_arrays(values):
    return [
        onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values
    ]


def check(case, device):
    prepared = onnx_backend.prepare(case.model, device.upper())
    # These cases expect NumPy's result, which is rounded to float16 after every step. Ours sums in float32.
    rtol = max(case.rtol, 3e-3) if re.search("attention.*(fp16|float16)", case.name) else case.rtol
    for inputs, outputs in case.data_sets:
        # On a GPU, the second run is captured and replayed.
        for _ in range(2 if device == "cuda" else 1):
            Runner.assert_similar_outputs(
                as_arrays(outputs), prepared.run(as_arrays(inputs)), rtol, case.atol
            )


def test_node_cases_pass_or_are_refused(device):
    listed = listed_ops()
    passed, refused, failures = 0, 0, []
    for case in node_cases():
        try:
            check(case, device)
            passed += 1
        except ValueError as refusal:
            refused += 1
            if {node.op_type for node in case.model.graph.node} <= listed and not LIMITS.search(str(refusal)):
                failures.append(f"{case.name}: {refusal}")
        except (AssertionError, RuntimeError) as failure:
            failures.append(f"{case.name}: {' '.join(str(failure).split())[:300]}")
    print(f"\n{device}, onnx {onnx.__version__}: {passed} of {len(node_cases())} pass, {refused} are refused")
    assert not failures, "\n".join(failures)
    assert passed > 1000


@pytest.mark.parametrize("path", sorted(LIGHT.glob("*.onnx")), ids=lambda path: path.stem)
def test_light_models(path, device):
    prepared = onnx_backend.prepare(str(path), device.upper())
    (port,) = prepared.graph.inputs
    count = np.prod(port.shape)
    (output,) = prepared.run((np.arange(count).reshape(port.shape) / count).astype(np.float32))
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    np.testing.assert_allclose(output, expected, rtol=2e-3, atol=1e-7)


def test_one_node_runs_alone():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = onnx_backend.run_node(node, [np.int32([5, 7]), np.int32([2])])
    assert outputs["difference"].tolist() == [3, 5]
