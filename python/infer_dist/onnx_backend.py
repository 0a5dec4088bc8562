"""infer_dist as an `onnx.backend`. It needs the `onnx` package."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from . import _runtime
from ._graph import Graph


class BackendRep(base.BackendRep):  # type: ignore[misc]
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, or as a list in the model's order, or the only one."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) != len(self.graph.inputs):
                raise ValueError(f"the model takes {len(self.graph.inputs)} inputs, not {len(arrays)}")
            inputs = {port.name: array for port, array in zip(self.graph.inputs, arrays, strict=True)}
        outputs = self.graph.run(inputs, **kwargs)
        names = [port.name for port in self.graph.outputs]
        result: tuple[Any, ...] = base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))
        return result


class Backend(base.Backend):  # type: ignore[misc]
    @classmethod
    def prepare(cls, model: onnx.ModelProto | str, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Further arguments go to Graph."""
        return BackendRep(Graph(model, device=device.lower(), **kwargs))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        arrays = dict(zip(filter(None, node.input), inputs, strict=True))
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], node.op_type, ports, results), opset_imports=[opset]
        )
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device == "CUDA" and _runtime.has_gpu())


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
