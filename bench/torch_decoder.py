"""A Llama decoder in compiled PyTorch, as fast as PyTorch's own means allow.

Its cache is contiguous and exactly as long as the context, and all sequences have one length, so it pays
for no scheduler, paging or masking. Weights are random.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Layer(NamedTuple):
    attention_norm: Tensor
    query_key_value: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor


@dataclass
class Batch:
    tokens: Tensor  # [sequences, new tokens], at the end of the context
    caches: list[tuple[Tensor, Tensor]]  # for each layer, K and V: [sequences, KV heads, context, head size]


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    # With this tuning, Inductor also writes its own kernels for products with one row, which beat cuBLAS's.
    options = {"coordinate_descent_tuning": True}
    result: Callable[..., Tensor] = torch.compile(function, fullgraph=True, dynamic=False, options=options)
    return result


class Decoder:
    """Rotary frequencies are not scaled, which costs the same."""

    def __init__(self, config: dict[str, Any], layers: int, device: str, dtype: torch.dtype) -> None:
        self._device, self._dtype = device, dtype
        self._epsilon, self._theta = config["rms_norm_eps"], config["rope_theta"]
        self._heads, self._kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self._head_size = config["head_dim"]
        hidden, mlp = config["hidden_size"], config["intermediate_size"]
        self.embedding, self.head = (self._random(config["vocab_size"], hidden) for _ in range(2))
        self.final_norm = 1 + self._random(hidden)
        self.layers = [
            Layer(
                attention_norm=1 + self._random(hidden),
                query_key_value=self._random((self._heads + 2 * self._kv_heads) * self._head_size, hidden),
                output=self._random(hidden, self._heads * self._head_size),
                mlp_norm=1 + self._random(hidden),
                gate_up=self._random(2 * mlp, hidden),
                down=self._random(hidden, mlp),
            )
            for _ in range(layers)
        ]

    def random_batch(self, sequences: int, new_tokens: int, context: int) -> Batch:
        shape = (sequences, self._kv_heads, context, self._head_size)
        tokens = torch.randint(len(self.embedding), (sequences, new_tokens), device=self._device)
        return Batch(tokens, [(self._random(*shape), self._random(*shape)) for _ in self.layers])

    def bind(self, batch: Batch) -> Callable[[], None]:
        """Returns a step, which replaces each sequence's last token with the likeliest next one.

        The new tokens are one for each sequence, or the whole context.
        """
        new_tokens, context = batch.tokens.shape[1], batch.caches[0][0].shape[2]
        positions = torch.arange(context - new_tokens, context, device=self._device)
        exponents = torch.arange(0, self._head_size, 2, device=self._device) / self._head_size
        angles = torch.outer(positions.float(), self._theta**-exponents)
        cosines, sines = angles.cos(), angles.sin()

        def step() -> None:
            x = functional.embedding(batch.tokens, self.embedding)
            for layer, cache in zip(self.layers, batch.caches, strict=True):
                queries = project_and_append(x, layer, self._epsilon, *cache, positions, cosines, sines)
                attended = functional.scaled_dot_product_attention(
                    queries, *cache, is_causal=new_tokens > 1, enable_gqa=True
                )
                x = finish_layer(x, attended, layer, self._epsilon)
            batch.tokens[:, -1] = choose_tokens(x, self.final_norm, self.head, self._epsilon)

        return step

    def _random(self, *shape: int) -> Tensor:
        return torch.empty(shape, device=self._device, dtype=self._dtype).normal_(std=0.02)


def normed_product(x: Tensor, norm: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    return functional.linear(functional.rms_norm(x, norm.shape, norm, epsilon), weight)


@compiled
def project_and_append(
    x: Tensor,
    layer: Layer,
    epsilon: float,
    keys: Tensor,
    values: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
) -> Tensor:
    """Returns the queries, as [sequences, heads, new tokens, head size]."""
    _, kv_heads, _, head_size = keys.shape
    half = head_size // 2

    def turned(heads: Tensor) -> Tensor:
        low, high = heads[..., :half], heads[..., half:]
        halves = low * cosines - high * sines, low * sines + high * cosines
        return torch.cat([each.to(x.dtype) for each in halves], dim=3)

    product = normed_product(x, layer.attention_norm, layer.query_key_value, epsilon)
    heads = product.unflatten(2, (-1, head_size)).transpose(1, 2)
    keys.index_copy_(2, positions, turned(heads[:, -2 * kv_heads : -kv_heads]))
    values.index_copy_(2, positions, heads[:, -kv_heads:])
    return turned(heads[:, : -2 * kv_heads])


@compiled
def finish_layer(x: Tensor, attended: Tensor, layer: Layer, epsilon: float) -> Tensor:
    residual = x + functional.linear(attended.movedim(1, 2).flatten(2), layer.output)
    inner = normed_product(residual, layer.mlp_norm, layer.gate_up, epsilon)
    width = layer.down.shape[1]
    return residual + functional.linear(functional.silu(inner[..., :width]) * inner[..., width:], layer.down)


@compiled
def choose_tokens(x: Tensor, norm: Tensor, head: Tensor, epsilon: float) -> Tensor:
    return normed_product(x[:, -1], norm, head, epsilon).argmax(dim=1)
