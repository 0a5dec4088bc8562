"""The tiny exported models of tests/fixtures/onnx, and a Llama with InfiniTensor's nodes."""

from pathlib import Path

import numpy as np

from building import Model, assert_close, reference

FIXTURES = Path(__file__).parents[2] / "fixtures/onnx"
EXPORTS = sorted(FIXTURES.glob("*.onnx"))


def inputs_for(path, batch, tokens=11):
    random = np.random.default_rng(batch)
    if path.name.startswith(("resnet", "vit")):
        return {"pixel_values": random.standard_normal((batch, 3, 16, 16), np.float32)}
    lengths = tokens - 2 * np.arange(batch)
    return {
        "input_ids": random.integers(50, size=(batch, tokens)),
        "attention_mask": (np.arange(tokens) < lengths[:, None]).astype(np.int64),
    }


def llama(cached, dtype=np.float32, outputs=1):
    """With `cached`, it takes new tokens and their first position. Without, a whole text, in standard ops."""
    heads, kv_heads, size, width, length = 6, 3, 16, 48, 300
    random = np.random.default_rng(1)
    m = Model(opset=23)

    def weight(*shape):
        return (random.standard_normal(shape) * 1.5 / np.sqrt(shape[0])).astype(np.float16).astype(dtype)

    def norm(x):
        scale = 1 + weight(width)
        return m.RMSNorm(x, scale) if cached else m.RMSNormalization(x, scale)

    def project(x, count):
        return m.Transpose(
            m.Reshape(m.MatMul(x, weight(width, count * size)), [0, 0, count, size]), perm=[0, 2, 1, 3]
        )

    ids = m.input("input_ids", [2, "tokens"], np.int64)
    positions = m.input("position_id", [2, "tokens"], np.int64)
    angles = np.arange(length)[:, None] * 100.0 ** (-np.arange(size // 2) / size)
    rotation = [m.constant(function(angles).astype(dtype)) for function in (np.cos, np.sin)]
    x, caches = m.Gather(8 * weight(64, width), ids), []
    for layer in range(2):
        normed = norm(x)
        q, k = (
            m.RotaryEmbedding(project(normed, count), *rotation, positions) for count in (heads, kv_heads)
        )
        v = project(normed, kv_heads)
        if cached:
            own = [m.input(f"{kind}{layer}", [2, kv_heads, length, size], dtype) for kind in "kv"]
            attended = m.AttentionKVCache(*own, q, k, v, positions, outputs=outputs)
            attended, *written = [attended] if outputs == 1 else attended
            caches += written
        else:
            attended = m.Attention(q, k, v, is_causal=1)
        joined = m.Reshape(m.Transpose(attended, perm=[0, 2, 1, 3]), [0, 0, -1])
        x = m.Add(x, m.MatMul(joined, weight(heads * size, width)))
        normed = norm(x)
        gate = m.MatMul(normed, weight(width, 80))
        gate = m.Silu(gate) if cached else m.Mul(gate, m.Sigmoid(gate))
        x = m.Add(x, m.MatMul(m.Mul(gate, m.MatMul(normed, weight(width, 80))), weight(80, width)))
    return m.finish(m.MatMul(norm(x), weight(width, 64)), *caches, dtype=dtype)


def check_decoding(graph, tolerance=2e-5, prompt=230):
    """Runs a prompt and 50 single tokens, and compares the logits with ONNX Runtime's for the whole text."""
    ids = np.random.default_rng(2).integers(64, size=(2, prompt + 50))
    text = {"input_ids": ids, "position_id": np.tile(np.arange(prompt + 50), (2, 1))}
    parts = [slice(0, prompt), *(slice(at, at + 1) for at in range(prompt, prompt + 50))]
    logits = [graph.run({name: array[:, part] for name, array in text.items()})["y0"] for part in parts]
    assert_close(
        {"y0": np.concatenate(logits, axis=1).astype(np.float32)},
        reference(llama(cached=False), text),
        tolerance,
    )
