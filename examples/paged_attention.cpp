#include <infer_dist/attention.h>

#include <iostream>
#include <vector>

using namespace infer_dist;

int main() try {
  Attention attention({.query_heads = 4,
                       .kv_heads = 2,
                       .head_size = 64,
                       .query_dtype = DType::float32,
                       .kv_dtype = DType::float32,
                       .page_size = 2,
                       .mask = {.right = 0}},  // causal
                      {}, AttentionDevice::cpu());

  // Two prompts, of three tokens and of one, in a cache of four pages.
  const std::vector<int32_t> lengths{3, 1}, offsets{0, 2, 3}, pages{3, 0, 1};
  const std::vector<AttentionSequence> sequences = packed_sequences(lengths, lengths);
  attention.plan({.sequences = sequences, .page_offsets = offsets, .page_indices = pages});

  std::vector<float> q(4 * 4 * 64), out(q.size()), k(4 * 2 * 64), v, k_pages(4 * 2 * 2 * 64),
      v_pages(k_pages.size());
  for (const float value : {1.0F, 2.0F, 6.0F, 5.0F}) v.insert(v.end(), 2 * 64, value);
  const auto view = [](std::vector<float>& values, int64_t entries, int64_t tokens, int64_t heads) {
    return dense_view(values.data(), DType::float32, {entries, tokens, heads, 64});
  };
  const KvCache cache{.k = view(k_pages, 4, 2, 2), .v = view(v_pages, 4, 2, 2)};
  attention.append({.k = view(k, 1, 4, 2), .v = view(v, 1, 4, 2), .cache = cache});
  attention.run({.q = view(q, 1, 4, 4), .cache = cache, .out = view(out, 1, 4, 4), .scale = 0.125F});

  // All scores are zero, so each token gets the mean of the values up to its own: 1 1.5 3 5
  std::cout << out[0] << ' ' << out[256] << ' ' << out[512] << ' ' << out[768] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
