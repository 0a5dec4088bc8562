"""Random weights under which mistakes show.

At transformers' own initialisation attention is nearly uniform, norms are all ones and biases are zero, so
a wrong rotary angle, a skipped norm weight or a bias added twice barely changes the output.
"""

import torch

# Attention scores get a standard deviation of about the square of this.
QUERY_KEY_GAIN = 1.5
LOGIT_GAIN = 2.0
BIAS_DEVIATION = 0.2


def fill_sharp(name: str, weight: torch.Tensor, generator: torch.Generator | None = None) -> None:
    """Fills, in place, the tensor that a checkpoint calls `name`."""
    module, kind = name.split(".")[-2:]
    if kind == "bias":
        weight.normal_(std=BIAS_DEVIATION, generator=generator)
    elif weight.ndim == 1:
        weight.uniform_(0.5, 1.5, generator=generator)
        if module in ("q_norm", "k_norm"):
            weight.mul_(QUERY_KEY_GAIN)
    else:
        # GPT-2 stores its linear layers as [inputs, outputs].
        inputs = weight.shape[0 if module.startswith("c_") else -1]
        gain = 1.0
        if module in ("q_proj", "k_proj", "c_attn", "qkv_proj", "query_key_value"):
            gain = QUERY_KEY_GAIN
        elif module in ("embed_tokens", "embed_in", "lm_head", "wte", "wpe", "word_embeddings"):
            gain = LOGIT_GAIN
        weight.normal_(std=gain / inputs**0.5, generator=generator)


def suit_gemma(name: str, weight: torch.Tensor) -> None:
    """After `fill_sharp`. Gemma's norms add 1 to their weights."""
    if ".post_" in name:
        # The layers must outweigh the scaled embedding, or a tied head only repeats the last token.
        weight.mul_(3)
    if name.endswith("norm.weight"):
        weight.sub_(1)
