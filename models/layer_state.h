#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"

namespace infer_dist::models {

// A tensor to which a layer adds one entry for each token, such as its keys or its values.
struct StateTensor {
  std::string name;
  int64_t width = 0;           // elements of one entry, before tensor parallelism
  std::optional<DType> dtype;  // unset: the type that --kv-cache-dtype chose

  auto operator<=>(const StateTensor&) const = default;
};

// Declares what a layer keeps of a sequence from one step to the next, such as its KV cache. The cache is
// laid out from these declarations alone, without knowing what the layers compute.
struct LayerState {
  std::vector<StateTensor> tensors;
  // The layer reads only the last `window` entries, so older pages can be freed. 0: it reads all of them.
  int32_t window = 0;
  // Whether dropping the last entries gives the state of a shorter sequence. Prefix caching and rejected
  // draft tokens rely on that. It holds for attention, and not for a recurrence.
  bool truncatable = true;
  // An earlier layer whose state this one reads (KV sharing). `tensors` and `window` are then unused.
  std::optional<int32_t> source_layer;
};

}  // namespace infer_dist::models
