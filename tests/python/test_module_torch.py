"""The module beside PyTorch: its attention, its types and its autograd."""

from __future__ import annotations

import numpy as np
import pytest

from infer_dist_attention import Attention
from places import attend_causally, wide

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("kv_heads", "head_size", "value_size"), [(6, 64, 64), (2, 128, 128), (1, 192, 128)])
@pytest.mark.parametrize("mask", ["none", "causal", "matrix"])
def test_equals_scaled_dot_product_attention(torch_place, dtype, kv_heads, head_size, value_size, mask):
    q = torch_place.random(2, 6, 70, head_size, dtype=dtype)
    k = torch_place.random(2, kv_heads, 150, head_size, dtype=dtype)
    v = torch_place.random(2, kv_heads, 150, value_size, dtype=dtype)
    bias = torch_place.random(70, 150, dtype="float32") if mask == "matrix" else None
    attention = Attention(
        query_heads=6,
        kv_heads=kv_heads,
        head_size=head_size,
        value_size=value_size,
        dtype=q.dtype,
        device=q.device,
        q_layout="HND",
        kv_layout="HND",
        causal=mask == "causal",
        align="top_left",
    )
    attention.plan(query_lengths=70, kv_lengths=torch.tensor([150, 150]))
    out = attention.run(q, k, v, bias=bias)
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), bias, is_causal=mask == "causal", enable_gqa=True
    )
    assert (out.dtype, out.device) == (q.dtype, q.device)
    torch_place.check(out, expected, dtype)


@pytest.mark.parametrize("fp8", ["float8_e4m3fn", "float8_e5m2"])
def test_an_fp8_cache_is_rounded_as_by_torch(torch_place, fp8):
    q, k, v = torch_place.random(1, 9, 8, 64, dtype="bfloat16").split([4, 2, 2], dim=2)
    caches = [torch_place.full((1, 9, 2, 64), 0, fp8) for _ in "kv"]
    attention = torch_place.attention(dtype=torch.bfloat16, kv_dtype=caches[0].dtype, causal=True)
    attention.plan(query_lengths=9, kv_lengths=[9])
    scales = {"k_scale": 0.125, "v_scale": 0.25}
    attention.append(k, v, *caches, **scales)
    assert (wide(caches[0]) == wide((k * 8).to(caches[0].dtype))).all()
    expected = attend_causally(q, wide(caches[0]) / 8, wide(caches[1]) / 4)
    torch_place.check(attention.run(q, *caches, **scales), expected, "bfloat16")


@pytest.mark.parametrize(("fp8", "rounding"), [("float8_e4m3fn", 2**-4), ("float8_e5m2", 2**-3)])
def test_fp8_queries_and_results(torch_place, fp8, rounding):
    q, k, v = (torch_place.random(1, 9, heads, 64, dtype=fp8) for heads in (4, 2, 2))
    attention = torch_place.attention(dtype=q.dtype, causal=True)
    attention.plan(query_lengths=9, kv_lengths=[9])
    expected = attend_causally(wide(q) / 2, k, v)
    out = attention.run(q, k, v, q_scale=0.5)
    assert out.dtype == torch.bfloat16
    torch_place.check(out, expected, "bfloat16")
    scaled = attention.run(q, k, v, q_scale=0.5, out_scale=16, out=torch.empty_like(q))
    np.testing.assert_allclose(wide(scaled) / 16, expected, rtol=rounding, atol=0.02)


def test_a_tensor_that_requires_grad_needs_no_grad(torch_place):
    q, k = torch_place.random(1, 3, 4, 64), torch_place.random(1, 3, 2, 64).requires_grad_()
    attention = torch_place.attention(causal=True)
    attention.plan(query_lengths=3, kv_lengths=[3])
    with pytest.raises(ValueError, match="k requires grad"):
        attention.run(q, k, k)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            torch_place.check(attention.run(q, k, k), attend_causally(q, k, k))


def test_tensors_without_strided_memory_are_refused(torch_place):
    q, k = torch_place.random(1, 3, 4, 64), torch_place.random(1, 3, 2, 64)
    attention = torch_place.attention()
    attention.plan(query_lengths=3, kv_lengths=[3])
    for other in (k.to("meta"), k.to_sparse()):
        with pytest.raises(ValueError, match="v cannot be passed through DLPack"):
            attention.run(q, k, other)
    with pytest.raises(ValueError, match="out is written, but its strides make it overlap itself"):
        attention.run(q, k, k, out=torch.empty_like(q[:, :1]).expand(q.shape))
