import torch

from infer_dist_attention import Attention

device = "cuda" if torch.cuda.is_available() else "cpu"
like = {"dtype": torch.bfloat16, "device": device}
attention = Attention(
    query_heads=8, kv_heads=2, head_size=128, page_size=16, causal=True, dtype=torch.bfloat16, device=device
)
k_cache, v_cache = torch.zeros(2, 10, 16, 2, 128, **like)  # each [pages, page size, KV heads, head size]
page_table = [[7, 2, 5], [0]]

# Prefill prompts of 40 and 9 tokens, then decode a token of each.
for query_lengths, kv_lengths in [([40, 9], [40, 9]), ([1, 1], [41, 10])]:
    q, k, v = torch.randn(sum(query_lengths), 12, 128, **like).split([8, 2, 2], dim=1)
    attention.plan(query_lengths=query_lengths, kv_lengths=kv_lengths, packed=True, page_table=page_table)
    attention.append(k, v, k_cache, v_cache)
    out = attention.run(q, k_cache, v_cache)

# The second sequence's last token, by PyTorch.
keys, values = (cache[:1, :10].transpose(1, 2) for cache in (k_cache, v_cache))
expected = torch.nn.functional.scaled_dot_product_attention(q[1:, :, None], keys, values, enable_gqa=True)
torch.testing.assert_close(out[1:], expected[:, :, 0], atol=0.02, rtol=0.02)
print(f"the {attention.last_kernel} kernel agrees with PyTorch")
