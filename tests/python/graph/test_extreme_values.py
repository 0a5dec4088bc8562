"""Values at which a fusion or a shortcut would differ from the graph as it is written."""

import numpy as np
import pytest

from building import Model, assert_close, reference
from infer_dist import Graph

f16, f32 = np.float16, np.float32


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, f32)


def attend(m, keys, mask):
    scores = m.MatMul(30 * normal(1, 2, 4, 8), keys)
    return m.MatMul(m.Softmax(mask(scores)), normal(1, 2, 4, 8))


def silu(m, x):
    return m.Mul(x, m.Sigmoid(x))


def shares(m, x):
    return m.Div(x, m.ReduceSum(x))


def batch_norm(m, x, mean, variance):
    return m.BatchNormalization(x, f16([1]), f16([0]), f16([mean]), f16([variance]))


def nearest(m, x, scale):
    return m.Resize(x, "", f32([scale]), coordinate_transformation_mode="asymmetric", nearest_mode="floor")


CASES = {
    "a masked key is NaN": (
        normal(1, 2, 8, 4) * f32([1, 1, 1, np.nan]),
        lambda m, x: attend(m, x, lambda scores: m.Where([True, True, True, False], scores, f32(-np.inf))),
    ),
    "a whole row is replaced": (
        normal(1, 2, 8, 4),
        lambda m, x: attend(m, x, lambda scores: m.Where(np.tri(4, k=-1, dtype=bool), scores, f32(-1e9))),
    ),
    "SiLU with an epsilon": (np.zeros(4, f32), lambda m, x: shares(m, m.Add(silu(m, x), f32(1e-6)))),
    "SiLU with an epsilon in float16": (
        np.zeros(4, f16),
        lambda m, x: shares(m, m.Add(silu(m, x), f16(1e-4))),
    ),
    "SiLU of a rounded input": (f32([1000.2, 3]), lambda m, x: silu(m, m.Cast(m.Cast(x, to=10), to=1))),
    "a batch norm with a large mean": (f16(200 + normal(1, 1, 8)), lambda m, x: batch_norm(m, x, 200, 0.7)),
    "a batch norm whose shift overflows": (
        f16([[[300, 301]]]),
        lambda m, x: batch_norm(m, m.Conv(x, f16([[[1]]])), 300, 0),
    ),
    "alpha scales a product down": (
        np.full((1, 64), 40, f16),
        lambda m, x: m.Gemm(x, np.full((64, 2), 40, f16), alpha=1 / 64),
    ),
    "a factor would overflow the weights": (
        f16([[[0.01, 0.02]]]),
        lambda m, x: m.Mul(m.Conv(x, f16([[[300]]])), f16(300)),
    ),
    "powers of integers": (np.int64([7, 16777217, 9, 2]), lambda m, x: m.Pow(x, f32([11, 1, 0.5, -1]))),
    "the squares of integers overflow": (np.int32([50000, 50000]), lambda m, x: m.ReduceL2(x)),
    "a clip has one bound": (f32([np.inf, -np.inf]), lambda m, x: m.Clip(x, f32(0))),
    "a scale of 0.8": (np.arange(20, dtype=f32), lambda m, x: nearest(m, x, 0.8)),
    "a scale of 1.2": (np.arange(20, dtype=f32), lambda m, x: nearest(m, x, 1.2)),
}


@pytest.mark.parametrize("name", CASES)
def test_extreme_values(device, name):
    x, build = CASES[name]
    m = Model()
    model = m.finish(build(m, m.input("x", x.shape, x.dtype)), dtype=x.dtype)
    tolerance = {"float32": 2e-5, "float16": 2e-3}.get(x.dtype.name, 0)
    assert_close(Graph(model, device=device).run({"x": x}), reference(model, {"x": x}), tolerance)


def test_masked_scores_keep_their_range_in_float16(device):
    m = Model()
    q = m.MatMul(m.input("x", [1, 3, 4]), normal(4, 4))  # heads too small for the attention kernels
    scores = m.Add(m.MatMul(q, m.Transpose(q, perm=[0, 2, 1])), f32(-1e9) * (1 - np.tri(3, k=-1, dtype=f32)))
    model, inputs = m.finish(m.MatMul(m.Softmax(scores), q)), {"x": normal(1, 3, 4) / 4}
    assert_close(Graph(model, device=device, dtype="float16").run(inputs), reference(model, inputs), 5e-3)
