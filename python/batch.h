#pragma once

#include "infer_dist/attention.h"
#include "python/arguments.h"

namespace infer_dist {

// Owns a copy of `plan`'s Python arguments, which the AttentionBatch from `view` points into.
class OwnedBatch {
 public:
  OwnedBatch(Arguments& arguments, bool packed, bool packed_kv);

  AttentionBatch view();

 private:
  std::vector<AttentionSequence> sequences_;
  HostIntegers page_table_;
  std::vector<int32_t> page_offsets_;
  std::vector<int32_t> page_indices_;
};

}  // namespace infer_dist
