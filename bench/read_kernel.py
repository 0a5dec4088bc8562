"""A GPU kernel that does little but read, to measure the memory's bandwidth."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl


def row_totals(matrix: tl.tensor, totals: tl.tensor, width: tl.constexpr) -> None:
    row = tl.program_id(axis=0)
    first = matrix + row.to(tl.int64) * width
    values = tl.load(first + tl.arange(0, width))
    tl.store(totals + row, tl.sum(values, axis=0))


def bind_reading(matrix: torch.Tensor) -> Callable[[], object]:
    """A block sums each row, whose width must be a power of two."""
    rows, width = matrix.shape
    launch, totals = triton.jit(row_totals)[rows,], matrix.new_empty(rows)
    return lambda: launch(matrix, totals, width, num_warps=8)
