"""Arrays of one library on one device, and attention in float64 to hold results against."""

from __future__ import annotations

import numpy as np
import pytest

from infer_dist_attention import Attention

# Twice the rounding of an output of about 1 and of the weights behind it, or float32's summation error.
TOLERANCE = {"float32": 3e-5, "float16": 3e-3, "bfloat16": 2e-2}


class Place:
    """Skips the test where its library or device is absent."""

    def __init__(self, name: str) -> None:
        self.torch = None if name == "numpy" else pytest.importorskip("torch")
        self.device = "cuda" if name == "torch-cuda" else "cpu"
        if self.device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("there is no GPU")
        # On a GPU, a type that the tuned kernels take.
        self.dtype = "float16" if self.device == "cuda" else "float32"
        self.generator = np.random.default_rng(0)

    def put(self, values, dtype: str | None = None):
        dtype = dtype or self.dtype
        if self.torch is None:
            return np.array(values, dtype=dtype)
        return self.torch.tensor(np.asarray(values)).to(getattr(self.torch, dtype)).to(self.device)

    def random(self, *shape: int, dtype: str | None = None):
        return self.put(self.generator.standard_normal(shape), dtype)

    def full(self, shape, value: float = np.nan, dtype: str = "float32"):
        return self.put(np.full(shape, value), dtype)

    def attention(self, **settings) -> Attention:
        usual = {"query_heads": 4, "kv_heads": 2, "head_size": 64, "dtype": self.dtype, "device": self.device}
        return Attention(**usual | settings)

    def check(self, actual, expected, dtype: str | None = None) -> None:
        tolerance = TOLERANCE[dtype or self.dtype]
        assert tuple(actual.shape) == tuple(expected.shape)
        np.testing.assert_allclose(wide(actual), wide(expected), tolerance, tolerance, equal_nan=False)


def wide(array) -> np.ndarray:
    return array.astype(np.float64) if isinstance(array, np.ndarray) else array.cpu().double().numpy()


def distances(queries: int, keys: int, top_left: bool = False) -> np.ndarray:
    """[queries, 1, keys]: how far each key lies to the right of each query."""
    positions = np.arange(queries) + (0 if top_left else keys - queries)
    return (np.arange(keys) - positions[:, None])[:, None]


def for_each_query_head(cache, heads: int) -> np.ndarray:
    return np.repeat(wide(cache), heads // cache.shape[-2], axis=-2)


def scores_of(q, k) -> np.ndarray:
    """[..., queries, heads, keys], from NHD arrays."""
    return (
        np.einsum("...qhd,...khd->...qhk", wide(q), for_each_query_head(k, q.shape[-2])) / q.shape[-1] ** 0.5
    )


def log_sum_exp(scores: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(scores, axis=-1, initial=-np.inf)


def softmax(scores: np.ndarray) -> np.ndarray:
    lse = log_sum_exp(scores)[..., None]
    return np.exp(scores - np.where(np.isfinite(lse), lse, 0))


def weigh(weights: np.ndarray, v) -> np.ndarray:
    return np.einsum("...qhk,...khd->...qhd", weights, for_each_query_head(v, weights.shape[-2]))


def attend(q, k, v, seen=True) -> np.ndarray:
    return weigh(softmax(np.where(seen, scores_of(q, k), -np.inf)), v)


def attend_causally(q, k, v) -> np.ndarray:
    return attend(q, k, v, distances(q.shape[-3], k.shape[-3]) <= 0)
