"""Seeded random graphs against ONNX Runtime. They put every kernel behind every kind of view."""

import os

import numpy as np
import pytest

from building import Model, assert_close, reference
from infer_dist import Graph

SEEDS = int(os.environ.get("INFER_DIST_DRAWS", "120"))


class RandomGraph:
    """Each step takes a value's name and shape, and returns those of a new one."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.m = Model()
        self.inputs = {}
        self.values = [self.fresh([self.length() for _ in range(self.random.integers(2, 5))])]

    def length(self):
        return self.pick([1, 2, 3, 5, 8, 8, 16, 24])

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def noise(self, shape):
        return self.random.standard_normal(shape, np.float32)

    def fresh(self, shape):
        name = self.m.input(f"x{len(self.inputs)}", shape)
        self.inputs[name] = self.noise(shape)
        return name, shape

    def operand(self, shape):
        earlier = [name for name, other in self.values if other == shape]
        return self.pick([self.noise(shape), self.fresh(shape)[0], *earlier])

    def indices(self, length, shape):
        name = self.m.input(f"x{len(self.inputs)}", shape, np.int64)
        self.inputs[name] = self.random.integers(-length, length, shape)
        return self.pick([name, self.inputs[name]])

    def axis(self, shape):
        return int(self.random.integers(len(shape)))

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.m.Transpose(x, perm=order), [shape[axis] for axis in order]

    def reshape(self, x, shape):
        at = self.axis(shape)
        merged = [*shape[:at], int(np.prod(shape[at : at + 2])), *shape[at + 2 :]]
        new = merged if 1 < len(merged) < len(shape) and shape[at] % 2 else shape
        if new is shape and len(shape) < 5:
            part = 2 - shape[at] % 2
            new = [*shape[:at], part, shape[at] // part, *shape[at + 1 :]]
        return self.m.Reshape(x, new), new

    def slice(self, x, shape):
        at, step = self.axis(shape), self.pick([1, 1, 2, -1, -2])
        start = int(self.random.integers(shape[at]))
        count = len(range(shape[at])[start::step])
        return self.m.Slice(x, [start], [999 * step], [at], [step]), resized(shape, at, count)

    def expand(self, x, shape):
        new = [self.pick([3, 8]) if length == 1 else length for length in shape]
        return self.m.Expand(x, new), new

    def unary(self, x, shape):
        return getattr(self.m, self.pick(["Relu", "Tanh", "Neg", "Gelu", "Sigmoid", "LeakyRelu", "Sin"]))(
            x
        ), shape

    def binary(self, x, shape):
        other = self.operand([self.pick([length, length, 1]) for length in shape[self.pick([0, 0, -1]) :]])
        return getattr(self.m, self.pick(["Add", "Add", "Mul", "Sub", "Max"]))(
            *self.pick([(x, other), (other, x)])
        ), shape

    def where(self, x, shape):
        return self.m.Where(self.m.Less(self.fresh(shape)[0], np.float32(0)), x, self.operand(shape)), shape

    def reduce(self, x, shape):
        axes = sorted({self.axis(shape), self.axis(shape)})
        op = getattr(self.m, self.pick(["ReduceMean", "ReduceMax", "ReduceL2"]))
        return op(x, axes), [1 if axis in axes else length for axis, length in enumerate(shape)]

    def rows(self, x, shape):
        at = self.axis(shape)
        k = min(3, shape[at])
        return self.pick(
            [
                (self.m.Softmax(x, axis=at), shape),
                (self.m.CumSum(x, at, reverse=self.pick([0, 1])), shape),
                (self.m.TopK(x, [k], axis=at, outputs=2)[0], resized(shape, at, k)),
            ]
        )

    def norm(self, x, shape):
        x = self.m.Add(x, self.operand(shape))
        return self.m.LayerNormalization(
            x, self.noise(shape[-1:]), self.operand(shape[-1:]), epsilon=0.1
        ), shape

    def matmul(self, x, shape):
        columns = self.length()
        other = self.operand([*self.pick([[], shape[:-2]]), shape[-1], columns])
        return self.m.Div(self.m.MatMul(x, other), np.float32(shape[-1] ** 0.5)), [*shape[:-1], columns]

    def linear(self, x, shape):
        columns = self.length()
        y = self.m.Add(self.m.MatMul(x, self.noise([shape[-1], columns]) / 4), self.noise([columns]))
        return self.pick([y, self.m.Gelu(y), self.m.Relu(y)]), [*shape[:-1], columns]

    def concat(self, x, shape):
        at, length = self.axis(shape), self.length()
        return self.m.Concat(x, self.operand(resized(shape, at, length)), axis=at), resized(
            shape, at, shape[at] + length
        )

    def gather(self, x, shape):
        at, count = self.axis(shape), self.length()
        return self.m.Gather(x, self.indices(shape[at], [count]), axis=at), resized(shape, at, count)

    def scatter(self, x, shape):
        at = self.axis(shape)
        own = resized(shape, at, 3)
        return self.m.ScatterElements(
            x, self.indices(shape[at], own), self.operand(own), axis=at, reduction="add"
        ), shape

    def window(self, x, shape):
        if len(shape) < 3:
            return x, shape
        axes, groups = len(shape) - 2, self.pick([1, 1, shape[1]])
        taps, stride, channels = (
            self.pick([1, 3]),
            self.pick([1, 2]),
            groups * self.pick([1, 8] if groups == 1 else [1]),
        )
        settings = {"kernel_shape": [taps] * axes, "strides": [stride] * axes, "pads": [taps // 2] * 2 * axes}
        smaller = [(length - 1) // stride + 1 for length in shape[2:]]
        kind = self.pick(["Conv", "Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
        if kind.endswith("Pool"):
            return getattr(self.m, kind)(x, **settings), [*shape[:2], *smaller]
        sides = [channels, shape[1] // groups] if kind == "Conv" else [shape[1], channels // groups]
        weight = self.noise([*sides, *[taps] * axes]) / np.float32((shape[1] // groups * taps**axes) ** 0.5)
        y = getattr(self.m, kind)(x, weight, self.noise([channels]), group=groups, **settings)
        new = [
            shape[0],
            channels,
            *(smaller if kind == "Conv" else [(n - 1) * stride + 1 for n in shape[2:]]),
        ]
        return self.pick([y, self.m.Relu(y), self.m.Relu(self.m.Add(y, self.operand(new)))]), new

    def build(self):
        steps = [
            self.transpose,
            self.transpose,
            self.reshape,
            self.slice,
            self.expand,
            self.unary,
            self.binary,
            self.binary,
        ]
        steps += [
            self.where,
            self.reduce,
            self.rows,
            self.norm,
            self.matmul,
            self.linear,
            self.concat,
            self.gather,
        ]
        for _ in range(10):
            value = self.pick([*steps, self.scatter, self.window, self.window])(
                *self.pick(self.values[-1:] * 5 + self.values)
            )
            if np.prod(value[1]) <= 50_000:
                self.values.append(value)
        return self.m.finish(self.values[-1][0], self.pick(self.values)[0])


def resized(shape, axis, length):
    return [*shape[:axis], length, *shape[axis + 1 :]]


@pytest.mark.parametrize(("dtype", "tolerance"), [("auto", 1e-4), ("float16", 0.03)])
def test_random_graphs(device, dtype, tolerance):
    for seed in range(SEEDS):
        drawn = RandomGraph(seed)
        model = drawn.build()
        graph = Graph(model, device=device, dtype=dtype)
        try:
            assert_close(graph.run(drawn.inputs), reference(model, drawn.inputs), tolerance)
        except (AssertionError, ValueError, RuntimeError) as failure:
            raise AssertionError(f"seed {seed}:\n{graph.report().graph}") from failure


@pytest.mark.parametrize("length", [1, 40, 700, 9000])
@pytest.mark.parametrize("axis", [0, 1])
def test_rows_of_any_length(device, length, axis):
    m = Model()
    shape = resized([3, 3], axis, length)
    x = m.input("x", shape)
    values, indices = m.TopK(x, [min(length, 5)], axis=axis, outputs=2)
    model = m.finish(
        m.ReduceSum(x, [axis]),
        m.LogSoftmax(x, axis=axis),
        values,
        (indices, np.int64),
        (m.ArgMax(x, axis=axis), np.int64),
    )
    inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32).round(1)}  # with ties
    assert_close(Graph(model, device=device).run(inputs), reference(model, inputs))


@pytest.mark.parametrize("width", [8, 768, 1024, 1032, 8192, 8200, 13])
@pytest.mark.parametrize("keeps_sum", [False, True])
def test_norms_of_any_width(device, width, keeps_sum):
    random, m = np.random.default_rng(0), Model()
    total = m.Add(m.input("x", [2, 150, width]), m.Transpose(m.input("r", [150, 2, width]), perm=[1, 0, 2]))
    model = m.finish(
        m.LayerNormalization(total, *random.standard_normal((2, width), np.float32)), *[total] * keeps_sum
    )
    inputs = {
        "x": 3 + random.standard_normal((2, 150, width), np.float32),
        "r": random.standard_normal((150, 2, width), np.float32),
    }
    assert_close(Graph(model, device=device).run(inputs), reference(model, inputs))


def test_float32_is_not_rounded_to_tf32(device):
    m = Model()
    x = m.input("x", [8, 64, 32, 32])
    identity = np.eye(64, dtype=np.float32)
    model = m.finish(m.Conv(x, identity[:, :, None, None]), m.MatMul(x, identity[:32, :32]))
    given = np.random.default_rng(0).standard_normal((8, 64, 32, 32), np.float32)
    for output in Graph(model, device=device).run({"x": given}).values():
        np.testing.assert_array_equal(output, given)
