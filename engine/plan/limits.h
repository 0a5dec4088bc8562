#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "models/cache_layout.h"

namespace infer_dist {

// Steps and the queue are sized for this many tokens from the prefix cache to each one that is computed.
constexpr int32_t reuse_ratio = 64;

// A step that is larger than this without drafts gets none.
constexpr int32_t most_tokens_with_drafts = 64;

// The sizes that scheduler and executor agree on, equal on all ranks.
struct EngineLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;
  // Of one step; none of the other two exceeds the tokens.
  int32_t max_tokens = 0;
  int32_t max_sequences = 0;   // also the number of slots
  int32_t max_logit_rows = 0;  // at least the sequences
  int32_t page_size = 0;
  int32_t pages = 0;         // for all cache groups; they hold at least one whole context
  int32_t cache_groups = 1;  // of the whole model
  int32_t stages = 1;
  int32_t steps_in_flight = 1;
  bool prefix_caching = true;
  int32_t short_context = 0;  // see DecoderSpec

  std::array<int32_t, most_cache_groups> group_windows{};  // see CacheLayout

  std::span<const int32_t> windows() const { return std::span(group_windows).first(cache_groups); }
  // The most that a sequence of this length holds while it runs alone.
  int64_t pages_for(int32_t length) const;
  // Up to `context_length`.
  int32_t longest_context_in(int64_t available) const;
  // Of sequences that no window has left yet.
  int64_t cache_tokens() const { return int64_t{pages} / cache_groups * page_size; }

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
