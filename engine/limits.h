#pragma once

#include <algorithm>
#include <cstdint>

namespace infer_dist {

// Steps and the queue are sized for this many tokens from the prefix cache to each one that is computed.
constexpr int32_t reuse_ratio = 64;

// The sizes that scheduler and executor agree on, equal on all ranks.
struct EngineLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;
  // Of one step; none of the other two exceeds the tokens.
  int32_t max_tokens = 0;
  int32_t max_sequences = 0;   // also the number of slots
  int32_t max_logit_rows = 0;  // at least the sequences
  int32_t page_size = 0;
  int32_t pages = 0;         // of each cache group; they hold at least one whole context
  int32_t cache_groups = 1;  // of the whole model
  int32_t stages = 1;
  int32_t steps_in_flight = 1;
  bool prefix_caching = true;
  int32_t short_context = 0;  // see DecoderSpec

  int32_t mask_words() const { return (vocabulary_size + 31) / 32; }
  // Of one step. Any one row's fit.
  int64_t max_logit_edits() const {
    return std::max<int64_t>(vocabulary_size, int64_t{max_sequences} * std::min(vocabulary_size, 1024));
  }

  // How many pages from the prefix cache one step may enter in its sequences' tables.
  int32_t max_reused_pages() const {
    return prefix_caching ? std::max(context_length, reuse_ratio * max_tokens) / page_size : 0;
  }
};

}  // namespace infer_dist
