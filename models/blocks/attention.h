#pragma once

#include <optional>

#include "models/blocks/norm.h"
#include "models/blocks/projection.h"
#include "models/blocks/rope.h"
#include "models/model_spec.h"

namespace infer_dist::models {

struct QkvProjections {
  Projection query;
  Projection key;
  Projection value;
};

// Splits a fused projection whose outputs are all of Q, then all of K, then all of V.
QkvProjections split_qkv(const Projection& fused, const HeadShape& heads);
// Splits a fused projection whose outputs are interleaved by head: Q, K and V of the first head, then those
// of the second, and so on.
QkvProjections split_qkv_by_head(const Projection& fused, const HeadShape& heads);

// Causal self-attention with its projections, over the layer's paged KV cache. A sliding window is part of
// the layer's state: see `attention_layer`.
struct SelfAttention {
  HeadShape heads;
  QkvProjections qkv;
  Projection output;
  std::optional<RmsNorm> query_norm;  // QK-norm, before RoPE
  std::optional<RmsNorm> key_norm;
  std::optional<Rope> rope;
  std::optional<float> scale;       // the softmax scale; unset: 1 / sqrt(head size)
  float soft_cap = 0;               // the tanh cap on the scaled scores; 0: none
  std::vector<float> alibi_slopes;  // one for each query head, or empty

  ValueId operator()(DecoderBuilder& builder, ValueId x) const;
};

// Makes a decoder layer from `forward`, which must contain one SelfAttention with these heads, and declares
// the layer's K and V cache. `window` is the sliding window, or 0 for full attention.
DecoderLayer attention_layer(const HeadShape& heads, int32_t window, ModelBlock forward);

}  // namespace infer_dist::models
