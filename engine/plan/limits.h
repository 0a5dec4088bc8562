#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "models/cache_layout.h"

namespace infer_dist::engine {

// The most prefix-cached tokens that are expected per computed token. Cached tokens cost no compute but still
// take host memory and page table entries, so this ratio sizes the waiting queue and a step's upload.
constexpr int32_t reuse_ratio = 64;

// Speculation only pays in small steps: one that already has more tokens than this gets no drafts.
constexpr int32_t most_tokens_with_drafts = 64;

// The sizes that the scheduler and the executor agree on. They are equal on all ranks.
struct EngineLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;
  // The limits of one step: max_sequences <= max_logit_rows <= max_tokens.
  int32_t max_tokens = 0;
  int32_t max_sequences = 0;  // also the number of sequence slots on the device
  int32_t max_logit_rows = 0;
  int32_t page_size = 0;     // in tokens
  int32_t pages = 0;         // in the pool that all cache groups share; enough for one whole context
  int32_t cache_groups = 1;  // counted over all pipeline stages
  int32_t stages = 1;
  int32_t steps_in_flight = 1;
  bool prefix_caching = true;
  int32_t short_context = 0;  // LongRoPE's original length; see ModelInfo

  std::array<int32_t, models::most_cache_groups> group_windows{};  // by cache group; see CacheLayout

  std::span<const int32_t> windows() const { return std::span(group_windows).first(cache_groups); }
  // The most pages that a sequence of this length holds at any time, if it runs alone.
  int64_t pages_for(int32_t length) const;
  // The longest sequence that `available` pages hold, but at most `context_length`.
  int32_t longest_context_in(int64_t available) const;
  // The cache's capacity if every group keeps every token. A model with sliding windows fits more, since it
  // frees the pages behind each window.
  int64_t cache_tokens() const { return int64_t{pages} / cache_groups * page_size; }

  // The 32-bit words of a bitmask over the vocabulary.
  int32_t mask_words() const { return (vocabulary_size + 31) / 32; }
  // How many logits one step's logits processing may change. It is enough for one row that changes every
  // logit.
  int64_t max_logit_edits() const {
    return std::max<int64_t>(vocabulary_size, int64_t{max_sequences} * std::min(vocabulary_size, 1024));
  }

  // How many pages from the prefix cache one step may add to its sequences' page tables.
  int32_t max_reused_pages() const {
    return prefix_caching ? std::max(context_length, reuse_ratio * max_tokens) / page_size : 0;
  }
};

}  // namespace infer_dist::engine
