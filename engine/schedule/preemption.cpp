#include "engine/schedule/preemption.h"

#include <utility>

namespace infer_dist::engine {

int64_t spare_pages(const RunningQueue& running, const KvCacheManager& cache) {
  int64_t spare = cache.free_pages();
  for (const auto& sequence : running) spare -= cache.missing_pages(*sequence);
  return spare;
}

int64_t preempt_newest(RunningQueue& running, WaitingQueue& waiting, KvCacheManager& cache) {
  int64_t preempted = 0;
  for (int64_t needed = cache.free_pages() - spare_pages(running, cache); needed > cache.free_pages();
       ++preempted) {
    std::unique_ptr<Sequence> newest = running.take_newest();
    needed -= cache.missing_pages(*newest);
    cache.release(*newest);
    waiting.insert(0, std::move(newest));
  }
  return preempted;
}

void release_stopped(RunningQueue& running, WaitingQueue& waiting, KvCacheManager& cache) {
  int64_t restarted = 0;
  for (std::unique_ptr<Sequence>& sequence : running.take_stopped()) {
    cache.release(*sequence);
    if (!sequence->finished()) waiting.insert(restarted++, std::move(sequence));
  }
}

}  // namespace infer_dist::engine
