"""What differs between array libraries: types, devices, streams and allocation.

PyTorch is never imported here. A caller who passes its tensors has imported it already.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, cast


class Array(Protocol):
    """A PyTorch tensor, a NumPy array, or anything else that DLPack exports."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


Stream = _TorchStream | int | None
_ArrayT = TypeVar("_ArrayT", bound=Array)
_DLPACK_CUDA = 2


def _torch() -> Any:
    return sys.modules.get("torch")


def _is_tensor(value: object) -> bool:
    torch = _torch()
    return torch is not None and isinstance(value, torch.Tensor)


def _require_array(name: str, value: object) -> None:
    if not hasattr(value, "__dlpack_device__"):
        raise ValueError(f"{name} is a {type(value).__name__}, not a tensor")


def dtype_name(dtype: object) -> str:
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


def gpu_named(device: object) -> int | None:
    """The ordinal of the GPU that `device` names, or None for the CPU."""
    match = re.fullmatch(r"(cpu|cuda)(?::(\d{1,4}))?", str(device))
    if match is None:
        raise ValueError(f"device is {device!r}, not 'cpu', 'cuda' or 'cuda:N'")
    if match[1] == "cpu":
        return None
    if match[2] is not None:
        return int(match[2])
    torch = _torch()
    return int(torch.cuda.current_device()) if torch is not None and torch.cuda.is_initialized() else 0


def gpu_of(name: str, array: Array) -> int | None:
    _require_array(name, array)
    kind, ordinal = array.__dlpack_device__()
    return ordinal if kind == _DLPACK_CUDA else None


def stream_of(stream: Stream, gpu: int | None) -> int:
    """The cudaStream_t to launch on, as an integer. The default is PyTorch's current stream."""
    if gpu is None:
        return 0
    if stream is None:
        torch = _torch()
        in_use = torch is not None and torch.cuda.is_initialized()
        return int(torch.cuda.current_stream(gpu).cuda_stream) if in_use else 0
    if isinstance(stream, int):
        return stream
    if not hasattr(stream, "cuda_stream"):
        raise ValueError(f"stream is a {type(stream).__name__}, not a torch.cuda.Stream or a handle")
    if getattr(stream, "device_index", gpu) != gpu:
        raise ValueError(f"stream belongs to another device than cuda:{gpu}")
    return stream.cuda_stream


def export(**arguments: Any) -> dict[str, object]:
    """The arguments that are given, with PyTorch's tensors as DLPack capsules."""
    torch = _torch()
    given = {name: value for name, value in arguments.items() if value is not None}
    for name, value in given.items():
        if torch is None or not isinstance(value, torch.Tensor):
            continue
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} requires grad, but there is no backward pass: use torch.no_grad()")
        try:
            # Unlike __dlpack__, this neither synchronises streams nor depends on the current device.
            given[name] = torch.to_dlpack(value)
        except (BufferError, RuntimeError) as error:
            raise ValueError(f"{name} cannot be passed through DLPack: {error}") from error
    return given


def allocate(like: _ArrayT, shape: Sequence[int], stream: int, *, zero: bool = False) -> _ArrayT:
    """An array of `like`'s library, device and type, with bfloat16 in place of FP8."""
    source: Any = like
    if not _is_tensor(like):
        if not hasattr(like, "__array_namespace__"):
            raise ValueError(f"out is needed, since a {type(like).__name__} cannot be allocated here")
        zeros = source.__array_namespace__().zeros
        return cast(_ArrayT, zeros(shape, dtype=source.dtype, device=source.device))
    torch = _torch()
    dtype = torch.bfloat16 if source.element_size() == 1 else source.dtype
    make = source.new_zeros if zero else source.new_empty
    if not source.is_cuda or stream == torch.cuda.current_stream(source.device).cuda_stream:
        return cast(_ArrayT, make(shape, dtype=dtype))
    # PyTorch's allocator is stream-ordered, so allocate on the stream that will use the memory.
    owner = torch.cuda.default_stream(source.device)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream, source.device) if stream else owner):
        return cast(_ArrayT, make(shape, dtype=dtype))


def allocate_output(q: _ArrayT, value_size: int, planned_rows: int, stream: int) -> _ArrayT:
    """An output for `q`, zeroed if the plan leaves some of its rows unwritten."""
    _require_array("q", q)
    rows = q.shape[:-1]
    return allocate(q, (*rows, value_size), stream, zero=math.prod(rows) != planned_rows)
