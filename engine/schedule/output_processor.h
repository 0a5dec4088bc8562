#pragma once

#include <optional>
#include <span>

#include "core/ops/step_data.h"
#include "engine/schedule/kv_cache_manager.h"
#include "engine/schedule/sequence.h"
#include "engine/speculate/speculation.h"

namespace infer_dist::engine {

// Applies a step's results to its sequences: it verifies drafts, appends the new tokens, and decides whether
// a sequence has ended.
class OutputProcessor {
 public:
  // The arguments must outlive it. `speculation` is null without speculative decoding.
  OutputProcessor(const EngineLimits& limits, KvCacheManager& cache, Speculation* speculation)
      : limits_(limits), cache_(cache), speculation_(speculation) {}

  // Retires a chunk, given the results of its logit rows. Returns what to report, if anything. If the update
  // has a finish reason, the caller must finish the sequence.
  std::optional<SequenceUpdate> retire(const ScheduledChunk& chunk, std::span<const RowResult> results);

 private:
  std::optional<SequenceUpdate> handle_non_finite(const ScheduledChunk& chunk);
  SequenceUpdate make_update(const ScheduledChunk& chunk, std::span<const RowResult> results) const;

  const EngineLimits& limits_;
  KvCacheManager& cache_;
  Speculation* speculation_;
};

}  // namespace infer_dist::engine
