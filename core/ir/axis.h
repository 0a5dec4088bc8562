#pragma once

#include <cstdint>

namespace infer_dist {

// A dimension that tensor parallelism may shard, and how it is split over the ranks. The default is
// `features`, which serves for hidden sizes, MLP widths and the vocabulary.
struct Axis {
  enum class Kind {
    features,     // into equal, aligned widths, padded with zeros at the end
    query_heads,  // into whole heads, as evenly as they go
    kv_heads,     // a rank gets the KV heads that its query heads read, so several may hold the same one
  };

  Kind kind = Kind::features;
  // Only for query_heads and kv_heads: the attention layer's head counts and head size, before sharding.
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;

  bool operator==(const Axis&) const = default;
};

}  // namespace infer_dist
