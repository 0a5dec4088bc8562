"""The inputs of the attention benchmark, and each library's way of running them."""

import importlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from infer_dist_attention import Attention

QUERY_HEADS = 32
KV_HEADS = 8
DTYPE = torch.bfloat16


@dataclass(frozen=True)
class Group:
    """Equal sequences, each prefilled whole or decoded."""

    count: int
    queries: int
    keys: int


@dataclass(frozen=True)
class Shape:
    head_size: int
    value_size: int
    page_size: int  # 0 is a contiguous cache
    layout: Literal["NHD", "HND"]


@dataclass(frozen=True)
class Contender:
    # One for each copy of the cache. Each returns the output, in pieces along the tokens.
    calls: Sequence[Callable[[], list[torch.Tensor]]]
    attention: Attention | None = None

    def output(self) -> torch.Tensor:
        """[tokens, query heads, value size], from the first copy."""
        return torch.cat([piece.flatten(0, -3) for piece in self.calls[0]()])


class Inputs:
    """The same random data twice: for PyTorch a dense batch for each group, and else packed and paged."""

    def __init__(self, groups: Sequence[Group], shape: Shape, copies: int) -> None:
        random = partial(torch.randn, device="cuda", dtype=DTYPE)
        self.groups, self.shape = groups, shape
        self.query_lengths = [group.queries for group in groups for _ in range(group.count)]
        self.kv_lengths = [group.keys for group in groups for _ in range(group.count)]
        self.dense_q = [random(group.count, QUERY_HEADS, group.queries, shape.head_size) for group in groups]
        self.q = torch.cat([q.transpose(1, 2).flatten(0, 1) for q in self.dense_q])

        page_counts = [-(-keys // (shape.page_size or keys)) for keys in self.kv_lengths]
        self.page_offsets = torch.tensor([0, *itertools.accumulate(page_counts)], dtype=torch.int32)
        self.page_indices = torch.randperm(sum(page_counts), dtype=torch.int32)
        # By copy, then K and V, then group.
        self.dense_caches = [
            [
                [random(group.count, KV_HEADS, group.keys, size) for group in groups]
                for size in (shape.head_size, shape.value_size)
            ]
            for _ in range(copies)
        ]
        self.caches = [(self._as_cache(k), self._as_cache(v)) for k, v in self.dense_caches]

    def _as_cache(self, dense: list[torch.Tensor]) -> torch.Tensor:
        page_size = self.shape.page_size
        if page_size:
            padded = [torch.nn.functional.pad(x, (0, 0, 0, -x.shape[2] % page_size)) for x in dense]
            pages = torch.cat(
                [x.transpose(1, 2).reshape(-1, page_size, KV_HEADS, x.shape[3]) for x in padded]
            )
            cache = pages[self.page_indices.cuda().argsort()]
        else:
            cache = torch.cat([x.transpose(1, 2).flatten(0, 1) for x in dense])
        return (cache.transpose(-3, -2) if self.shape.layout == "HND" else cache).contiguous()

    def empty_output(self) -> torch.Tensor:
        return self.q.new_full((len(self.q), QUERY_HEADS, self.shape.value_size), torch.nan)


def pytorch(inputs: Inputs, backend: SDPBackend) -> Contender:
    """It takes no batch of unequal sequences, so it runs the groups in turn."""

    def call(ks: list[torch.Tensor], vs: list[torch.Tensor]) -> list[torch.Tensor]:
        attend = partial(torch.nn.functional.scaled_dot_product_attention, enable_gqa=True)
        with sdpa_kernel(backend):
            return [
                attend(q, k, v, is_causal=q.shape[2] > 1).transpose(1, 2)
                for q, k, v in zip(inputs.dense_q, ks, vs, strict=True)
            ]

    return Contender([partial(call, *cache) for cache in inputs.dense_caches])


def ours(
    inputs: Inputs,
    backend: Literal["native", "mma_sync", "cudnn"] = "native",
    *,
    fixed_order: bool = False,
    in_turn: bool = False,
) -> Contender:
    """One plan for all sequences, or with `in_turn` a plan and a launch for each group."""
    shape = inputs.shape
    counts = [group.count for group in inputs.groups] if in_turn else [len(inputs.kv_lengths)]
    query_starts = [0, *itertools.accumulate(inputs.query_lengths)]
    kv_starts = [0, *itertools.accumulate(inputs.kv_lengths)]
    out = inputs.empty_output()
    launches = []
    for first, end in itertools.pairwise([0, *itertools.accumulate(counts)]):
        attention = Attention(
            query_heads=QUERY_HEADS,
            kv_heads=KV_HEADS,
            head_size=shape.head_size,
            value_size=shape.value_size,
            dtype=DTYPE,
            device="cuda",
            kv_layout=shape.layout,
            page_size=shape.page_size or None,
            causal=True,
            backend=backend,
            fixed_order=fixed_order,
        )
        queries, keys = inputs.query_lengths[first:end], inputs.kv_lengths[first:end]
        plan = partial(attention.plan, query_lengths=queries, kv_lengths=keys, packed=True)
        if shape.page_size:
            offsets = inputs.page_offsets[first : end + 1]
            plan(
                page_offsets=offsets - offsets[0], page_indices=inputs.page_indices[offsets[0] : offsets[-1]]
            )
        else:
            plan(packed_kv=True, kv_starts=kv_starts[first:end])
        launches.append((attention, slice(query_starts[first], query_starts[end])))

    def call(k: torch.Tensor, v: torch.Tensor) -> list[torch.Tensor]:
        return [attention.run(inputs.q[rows], k, v, out=out[rows]) for attention, rows in launches]

    return Contender([partial(call, *cache) for cache in inputs.caches], launches[0][0])


def flashinfer(inputs: Inputs) -> Contender:
    library = importlib.import_module("flashinfer")
    shape = inputs.shape
    if not shape.page_size:
        raise ValueError("it is run only on a paged cache")
    workspace = torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")
    last_page_lengths = (torch.tensor(inputs.kv_lengths, dtype=torch.int32) - 1) % shape.page_size + 1
    pages = (inputs.page_offsets, inputs.page_indices.cuda(), last_page_lengths)
    sizes = (QUERY_HEADS, KV_HEADS, shape.head_size, shape.page_size)
    if max(inputs.query_lengths) == 1 and shape.value_size == shape.head_size:
        wrapper = library.BatchDecodeWithPagedKVCacheWrapper(workspace, shape.layout, use_tensor_cores=True)
        wrapper.plan(*pages, *sizes, q_data_type=DTYPE)
    else:
        wrapper = library.BatchPrefillWithPagedKVCacheWrapper(workspace, shape.layout)
        starts = torch.tensor([0, *itertools.accumulate(inputs.query_lengths)], dtype=torch.int32)
        wrapper.plan(starts, *pages, *sizes, head_dim_vo=shape.value_size, causal=True, q_data_type=DTYPE)
    out = inputs.empty_output()

    def call(cache: tuple[torch.Tensor, torch.Tensor]) -> list[torch.Tensor]:
        return [wrapper.run(inputs.q, cache, out=out)]

    return Contender([partial(call, cache) for cache in inputs.caches])


# The first is what the others are compared with, and the second is what their outputs are checked against.
COLUMNS: dict[str, Callable[[Inputs], Contender]] = {
    "ours": ours,
    "torch_cudnn": partial(pytorch, backend=SDPBackend.CUDNN_ATTENTION),
    "torch_flash": partial(pytorch, backend=SDPBackend.FLASH_ATTENTION),
    "flashinfer": flashinfer,
    "our_cudnn": partial(ours, backend="cudnn"),
    "mma_sync": partial(ours, backend="mma_sync"),
    "fixed_order": partial(ours, fixed_order=True),
    "in_turn": partial(ours, in_turn=True),
}
