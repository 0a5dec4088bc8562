"""infer_dist's attention kernels, on PyTorch tensors or other DLPack arrays.

docs/attention.md is the reference. A wrong argument is a ValueError that names it, raised before anything is
launched. There is no backward pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeVar

from . import _arrays, _native
from ._arrays import Array, Stream

__all__ = ["Attention", "merge"]

_ArrayT = TypeVar("_ArrayT", bound=Array)
_Integers = Sequence[int] | Array


class Attention:
    """Attention for all layers of one shape: `plan` once a step, then `append` and `run` once a layer.

    An object holds one plan and one workspace, so its calls and replays must not overlap on the device, and
    it must outlive the CUDA Graphs that captured it. Calls go to `stream`, or else to PyTorch's current one.
    """

    def __init__(
        self,
        *,
        query_heads: int,
        head_size: int,
        dtype: object,
        device: object,
        kv_heads: int | None = None,
        value_size: int | None = None,
        kv_dtype: object = None,
        q_layout: Literal["NHD", "HND"] = "NHD",
        kv_layout: Literal["NHD", "HND"] = "NHD",
        page_size: int | None = None,
        causal: bool = False,
        window: tuple[int | None, int | None] = (None, None),
        align: Literal["bottom_right", "top_left"] = "bottom_right",
        backend: Literal["auto", "native", "mma_sync", "cudnn"] = "auto",
        fixed_order: bool = False,
        splits: int | None = None,
        threads: int | None = None,
    ) -> None:
        """
        dtype, kv_dtype: such as torch.bfloat16 or "bfloat16". kv_dtype is dtype unless it is an FP8 type.
        device: such as "cpu", "cuda", "cuda:1" or a torch.device.
        kv_heads, value_size: query_heads and head_size unless given.
        q_layout, kv_layout: the order of tokens (N), heads (H) and elements (D), after any batch or page
            axis. Every tensor with a row for each query has q_layout.
        page_size: tokens of a page, a power of two. None is a contiguous cache.
        window: how many keys a query sees to the left and to the right of its position. None is all.
        align: "bottom_right" puts the last query at the last key, and "top_left" the first at the first.
        fixed_order: a query row has the same bits in any batch, and whether it is decoded or prefilled.
        splits: split-KV: parts to cut a decoding sequence's keys into. None lets the planner choose.
        threads: CPU threads. None is one for each core.
        """
        if not isinstance(window, Sequence) or len(window) != 2:
            raise ValueError(f"window is {window!r}, not a pair")
        left, right = window
        if causal and right not in (None, 0):
            raise ValueError(f"window reaches {right} keys to the right, but causal is set")
        self._gpu = _arrays.gpu_named(device)
        self._value_size = value_size or head_size
        self._rows = 0  # how many rows of the output the current plan writes
        settings = _arrays.export(
            query_heads=query_heads,
            kv_heads=query_heads if kv_heads is None else kv_heads,
            head_size=head_size,
            value_size=value_size,
            dtype=_arrays.dtype_name(dtype),
            kv_dtype=_arrays.dtype_name(dtype if kv_dtype is None else kv_dtype),
            q_layout=q_layout,
            kv_layout=kv_layout,
            page_size=page_size,
            align=align,
            backend=backend,
            fixed_order=int(fixed_order),
            splits=splits,
            threads=threads,
            **{"window[0]": left, "window[1]": 0 if causal else right},
        )
        self._native = _native.Attention(settings, self._gpu)

    def reserve(self, *, sequences: int, queries: int | None = None, pages: int = 0) -> None:
        """Reserves memory for later plans, since it cannot grow once a call has been captured.

        queries: the total over all sequences. None is for decoding: at most one for each sequence.
        pages: the total number of page indices.
        """
        self._native.reserve(_arrays.export(sequences=sequences, queries=queries, pages=pages))

    def plan(
        self,
        *,
        query_lengths: int | _Integers,
        kv_lengths: _Integers,
        packed: bool = False,
        packed_kv: bool = False,
        query_starts: _Integers | None = None,
        kv_starts: _Integers | None = None,
        cache_indices: _Integers | None = None,
        page_table: Sequence[Sequence[int]] | Array | None = None,
        page_offsets: _Integers | None = None,
        page_indices: _Integers | None = None,
        stream: Stream = None,
    ) -> None:
        """Describes a step's sequences, by lists or integer tensors on the host.

        kv_lengths: keys of each sequence, new ones included. They are upper bounds if `lengths` is given to
            `run` and `append`.
        packed, packed_kv: the queries, or the keys of a contiguous cache, have no batch axis, and lie end to
            end unless their starts are given.
        query_starts, kv_starts: each sequence's first token along the token axis.
        cache_indices: each sequence's batch entry of a contiguous cache, or its row of pages. The default is
            its own number.
        page_table: [rows, pages of a row]. Or by CSR, row r is
            page_indices[page_offsets[r] : page_offsets[r + 1]].
        """
        arguments = _arrays.export(
            query_lengths=query_lengths,
            kv_lengths=kv_lengths,
            query_starts=query_starts,
            kv_starts=kv_starts,
            cache_indices=cache_indices,
            page_table=page_table,
            page_offsets=page_offsets,
            page_indices=page_indices,
        )
        handle = _arrays.stream_of(stream, self._gpu)
        self._rows = self._native.plan(arguments, bool(packed), bool(packed_kv), handle)

    def run(
        self,
        q: _ArrayT,
        k: Array,
        v: Array,
        *,
        out: _ArrayT | None = None,
        lse: Array | None = None,
        scale: float | None = None,
        lengths: Array | None = None,
        page_table: Array | None = None,
        q_scale: float | Array | None = None,
        k_scale: float | Array | None = None,
        v_scale: float | Array | None = None,
        out_scale: float | Array | None = None,
        soft_cap: float | None = None,
        alibi_slopes: Array | None = None,
        bias: Array | None = None,
        custom_mask: Array | None = None,
        dropout: float = 0.0,
        seed: int | Array | None = None,
        offset: int | Array | None = None,
        scores: Array | None = None,
        probabilities: Array | None = None,
        random_values: Array | None = None,
        stream: Stream = None,
    ) -> _ArrayT:
        """Returns attention over the planned sequences. Shapes are given for the NHD layout.

        q: [batch, tokens, query heads, head size], without the first axis if packed.
        k, v: [batch or pages, tokens, KV heads, head or value size], without the first axis if packed_kv.
        out: like q with the value size, of any float or FP8 type. Unless given it is allocated with q's type,
            or bfloat16 for FP8 queries, and rows of no sequence are zero.
        lse: float32, like q without its last axis; receives the log-sum-exp.
        scale: 1 / sqrt(head size) unless given.
        lengths: int32 [sequences] on the device: the true counts of keys.
        page_table: int32 on the device, if `plan` had no pages: a table, or a flat list in which a sequence's
            pages begin at its cache index. On a GPU its entries and those of `lengths` are not checked.
        q_scale, k_scale, v_scale, out_scale: numbers, or float32 broadcast to [sequences, KV heads].
        alibi_slopes: float32 broadcast to [sequences, query heads].
        bias: broadcast to [batch, tokens, query heads, keys].
        custom_mask: like bias, but uint8 with eight keys in a byte, lowest bit first. A set bit is attended.
        seed, offset: for dropout; numbers, or one int64 each on the device.
        scores, probabilities, random_values: float32 [batch, tokens, query heads, keys], to be filled.
        """
        handle = _arrays.stream_of(stream, self._gpu)
        if out is None:
            out = _arrays.allocate_output(q, self._value_size, self._rows, handle)
        arguments = _arrays.export(
            q=q,
            k=k,
            v=v,
            out=out,
            lse=lse,
            scale=scale,
            lengths=lengths,
            page_table=page_table,
            q_scale=q_scale,
            k_scale=k_scale,
            v_scale=v_scale,
            out_scale=out_scale,
            soft_cap=soft_cap,
            alibi_slopes=alibi_slopes,
            bias=bias,
            custom_mask=custom_mask,
            dropout=dropout,
            seed=seed,
            offset=offset,
            scores=scores,
            probabilities=probabilities,
            random_values=random_values,
        )
        self._native.run(arguments, handle)
        return out

    def append(
        self,
        k: Array,
        v: Array,
        k_cache: Array,
        v_cache: Array,
        *,
        lengths: Array | None = None,
        page_table: Array | None = None,
        k_scale: float | Array | None = None,
        v_scale: float | Array | None = None,
        frequencies: Array | None = None,
        cosines: Array | None = None,
        sines: Array | None = None,
        interleaved: bool = False,
        q: Array | None = None,
        rotated_q: Array | None = None,
        stream: Stream = None,
    ) -> None:
        """Writes k and v, which are laid out like the queries, to each sequence's last positions.

        k_cache, v_cache, lengths, page_table, k_scale, v_scale: the cache, as for `run`.
        frequencies: float32 [pairs], for RoPE on the first 2 * pairs elements of each head of K.
        cosines, sines: [positions, pairs], in place of frequencies.
        interleaved: a pair is elements 2i and 2i + 1, rather than i and i + pairs.
        q: if given, it is rotated too, into rotated_q or else in place.
        """
        arguments = _arrays.export(
            k=k,
            v=v,
            k_cache=k_cache,
            v_cache=v_cache,
            lengths=lengths,
            page_table=page_table,
            k_scale=k_scale,
            v_scale=v_scale,
            frequencies=frequencies,
            cosines=cosines,
            sines=sines,
            q=q,
            rotated_q=q if rotated_q is None else rotated_q,
        )
        self._native.append(arguments, bool(interleaved), _arrays.stream_of(stream, self._gpu))

    @property
    def last_kernel(self) -> str | None:
        """Which kernel the last `run` took: "cpu", "hopper", "mma_sync", "general" or "cudnn"."""
        return self._native.last_kernel()

    def trace(self) -> str:
        """What each block did in the last run, as JSON for Perfetto. Needs INFER_DIST_ATTENTION_TRACE."""
        return self._native.trace()


def merge(
    parts: _ArrayT,
    part_lse: Array,
    *,
    out: _ArrayT | None = None,
    lse: Array | None = None,
    stream: Stream = None,
) -> _ArrayT:
    """Merges attention results over disjoint sets of keys into the result over all of them.

    parts, part_lse: the outputs and log-sum-exps of several runs, stacked along a new first axis.
    out, lse: as for one run.
    """
    gpu = _arrays.gpu_of("parts", parts)
    handle = _arrays.stream_of(stream, gpu)
    if out is None:
        out = _arrays.allocate(parts, parts.shape[1:], handle)
    _native.merge(_arrays.export(parts=parts, part_lse=part_lse, out=out, lse=lse), gpu, handle)
    return out
