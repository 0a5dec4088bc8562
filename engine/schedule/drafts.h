#pragma once

#include <span>

#include "engine/schedule/kv_cache_manager.h"
#include "engine/schedule/scheduled_chunk.h"

// The constraints that speculative decoding puts on the scheduler. engine/speculate chooses the drafts.

namespace infer_dist::engine {

// Whether a step verifies any drafts. Until such a step retires, the host does not know how many drafts were
// accepted, and so how long their sequences are.
bool verifies_drafts(std::span<const ScheduledChunk> chunks);

// Shortens the candidates' drafts to what can be verified. Together they may take `spare_pages`, so that a
// draft never causes a preemption.
void trim_drafts(std::span<StepCandidate> candidates, int64_t spare_pages, const KvCacheManager& cache);

}  // namespace infer_dist::engine
