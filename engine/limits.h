#pragma once

#include <cstdint>

namespace infer_dist {

// The sizes that scheduler and executor agree on, equal on all ranks.
struct EngineLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;
  // Of one step; none of the other two exceeds the tokens.
  int32_t max_tokens = 0;
  int32_t max_sequences = 0;   // also the number of slots
  int32_t max_logit_rows = 0;  // at least the sequences
  int32_t page_size = 0;
  int32_t pages = 0;  // of each cache group; they hold at least one whole context
  int32_t cache_groups = 1;
  int32_t steps_in_flight = 1;
};

}  // namespace infer_dist
