"""Builds small ONNX models, and runs them on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Model:
    """`model.Add(a, b)` adds a node and returns its output's name. An array becomes an initializer."""

    def __init__(self, opset=21):
        self.opset, self.nodes, self.inputs, self.initializers = opset, [], [], []

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(port(name, dtype, shape))
        return name

    def constant(self, value):
        self.initializers.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
            operands = [each if isinstance(each, str) else self.constant(each) for each in operands]
            self.nodes.append(helper.make_node(op, operands, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def finish(self, *outputs, dtype=np.float32):
        """An output is a name, or a pair of a name and its dtype. They are called y0, y1 and so on."""
        pairs = [each if isinstance(each, tuple) else (each, dtype) for each in outputs]
        ends = [helper.make_node("Identity", [name], [f"y{index}"]) for index, (name, _) in enumerate(pairs)]
        ports = [port(f"y{index}", own, None) for index, (_, own) in enumerate(pairs)]
        graph = helper.make_graph(self.nodes + ends, "test", self.inputs, ports, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


def port(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(
        zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def assert_close(outputs, expected, tolerance=2e-5):
    """The tolerance is a share of each output's largest magnitude."""
    assert list(outputs) == list(expected)
    for name, wanted in expected.items():
        assert (outputs[name].dtype, outputs[name].shape) == (wanted.dtype, wanted.shape), name
        wanted = wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
        np.testing.assert_allclose(
            outputs[name].astype(np.float64), wanted, rtol=0, atol=tolerance * scale, err_msg=name
        )


def kernels_of(graph):
    """The op of each node of the last plan that needs a kernel."""
    lines = [
        line for line in graph.report().graph.splitlines() if " = " in line and "(" in line.partition("#")[0]
    ]
    return [op for op in (line.partition(" = ")[2].partition("(")[0] for line in lines) if op != "strided"]
