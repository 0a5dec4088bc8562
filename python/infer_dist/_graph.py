"""Runs an ONNX model. docs/onnx.md is the manual."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _ranks, _runtime

_DLPACK_CUDA = 2


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


class Port(NamedTuple):
    """An input or output as the model declares it. A free axis has its symbol, which may be empty."""

    name: str
    dtype: str
    shape: list[int | str] | None


class GraphReport(NamedTuple):
    summary: str  # the device, the memory in use, and what share of the weights is sharded
    graph: str  # this rank's last compiled graph, as --dump-graph writes it
    plans: int  # how many plans have been compiled
    captures: int  # how many CUDA Graphs have been captured


class GpuArray:
    """An output on the GPU. Pass it to a later run, or to any library's `from_dlpack`."""

    def __init__(self, output: _runtime.GraphOutput) -> None:
        self._output = output
        self.dtype = output.dtype
        self.shape = tuple(output.shape)

    def __dlpack_device__(self) -> tuple[int, int | None]:
        return _DLPACK_CUDA, self._output.gpu

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: object = None,
        copy: object = None,
    ) -> Any:
        # A run has finished when it returns, so there is nothing for `stream` to wait for.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a GpuArray can only be shared where it is")
        return self._output.capsule()


class Graph:
    """An ONNX model on this rank's device. Under mpirun, all ranks make it and call it together."""

    def __init__(
        self,
        model: str | os.PathLike[str] | _Message,
        *,
        device: str = "auto",
        dtype: object = "auto",
        enforce_eager: bool = False,
        share_gpu: bool = False,
        comm: _ranks.Communicator | None = None,
        distributed_timeout_seconds: int = 300,
    ) -> None:
        dtype_name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        if device not in ("auto", "cuda", "cpu"):
            raise ValueError(f"device is {device!r}, not 'auto', 'cuda' or 'cpu'")
        if dtype_name not in ("auto", "float32", "float16", "bfloat16"):
            raise ValueError(f"dtype is {dtype!r}, not 'auto', 'float32', 'float16' or 'bfloat16'")
        if isinstance(model, str | os.PathLike):
            path, serialized = os.fsencode(model), None
        else:
            path, serialized = b"", model.SerializeToString()
        self._native = _runtime.Graph(
            path,
            serialized,
            device,
            dtype_name,
            share_gpu,
            enforce_eager,
            _ranks.handle_of(comm),
            distributed_timeout_seconds,
        )
        self._state_names = set(self._native.state)
        self._state: dict[str, object] = {}  # keeps alive the caller's arrays that later runs go on updating
        self.inputs = [Port(*port) for port in self._native.inputs]
        self.outputs = [Port(*port) for port in self._native.outputs]

    def run(self, inputs: Mapping[str, Any], *, on_gpu: bool | None = None) -> dict[str, Any]:
        """Returns the outputs by name.

        They are NumPy arrays, unless `on_gpu` is true or, by default, an input is on the GPU. They then stay
        there: as PyTorch tensors if an input is one, and otherwise as GpuArrays.
        """
        given = [(name, *self._export(name, value)) for name, value in inputs.items()]
        stays = any(map(_is_on_gpu, inputs.values())) if on_gpu is None else on_gpu
        # Until the run has taken the new state, it may still use the old.
        new_state = {name: value for name, value in inputs.items() if name in self._state_names}
        try:
            results = self._native.run(given, stays)
        except BaseException:
            self._state.update({name: (self._state.get(name), value) for name, value in new_state.items()})
            raise
        self._state.update(new_state)
        as_tensors = any(map(_is_tensor, inputs.values()))
        return {
            port.name: _import(result, as_tensors) for port, result in zip(self.outputs, results, strict=True)
        }

    def report(self) -> GraphReport:
        return GraphReport(*self._native.describe())

    def close(self) -> None:
        """Frees the device's memory now, rather than when the object is collected."""
        self._native.close()

    def _export(self, name: str, value: Any) -> tuple[Any, str | None]:
        """An array for the native module, and its dtype if DLPack cannot name that."""
        if _is_tensor(value):
            value = value.detach()
            if not (value.is_cuda and name in self._state_names):  # state must not be replaced by a copy
                value = value.contiguous()
        if _is_on_gpu(value):
            return value.__dlpack__(stream=self._native.stream or None), None
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return value, None
        array = np.asarray(value, order="C")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return array.view(f"u{array.itemsize}") if array.itemsize in (
            1,
            2,
            4,
            8,
        ) and array.dtype != object else np.zeros(0), array.dtype.name


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA


def _import(output: _runtime.GraphOutput, as_tensor: bool) -> Any:
    if output.gpu is not None:
        return sys.modules["torch"].from_dlpack(GpuArray(output)) if as_tensor else GpuArray(output)
    if output.dtype == "bfloat16":
        import ml_dtypes  # noqa: F401  (it teaches NumPy that type)
    return output.bytes().view(output.dtype).reshape(output.shape)
