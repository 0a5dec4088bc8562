#pragma once

#include "engine/schedule/kv_cache_manager.h"
#include "engine/schedule/running_queue.h"
#include "engine/schedule/waiting_queue.h"

// How sequences leave the running queue. Preemption is by recomputation, never by swapping to the host: when
// the sequence is admitted again, it recomputes those of its pages that the prefix cache has evicted.

namespace infer_dist::engine {

// The pages that stay free when every running sequence gets its next chunk. Negative if there are too few.
int64_t spare_pages(const RunningQueue& running, const KvCacheManager& cache);

// Moves the newest sequences to the front of the waiting queue, until `spare_pages` is no longer negative.
// Returns how many it moved. No step may be in flight, since the device would still be using their pages.
int64_t preempt_newest(RunningQueue& running, WaitingQueue& waiting, KvCacheManager& cache);

// Frees the slots and pages of the sequences that cannot continue and have no step in flight. Finished ones
// are destroyed. Those that must restart go to the front of the waiting queue.
void release_stopped(RunningQueue& running, WaitingQueue& waiting, KvCacheManager& cache);

}  // namespace infer_dist::engine
