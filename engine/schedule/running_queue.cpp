#include "engine/schedule/running_queue.h"

#include <utility>

#include "core/base/range.h"

namespace infer_dist::engine {

std::vector<StepCandidate> RunningQueue::ready(int32_t stages) const {
  std::vector<StepCandidate> candidates;
  candidates.reserve(sequences_.size());
  // A pipeline has a step in each stage, so the decodes are split into that many even micro-batches.
  int64_t decodes_left = ceil_div(size(), stages);
  for (const auto& sequence : sequences_) {
    const int32_t uncomputed = sequence->uncomputed();
    if (!sequence->can_continue() || uncomputed <= 0) continue;
    if (stages > 1) {
      // A sampled token lands in the last stage's slot. The first stage can get it only through the host.
      if (sequence->pending_tokens() > 0) continue;
      if (uncomputed == 1 && decodes_left-- <= 0) continue;
    }
    candidates.emplace_back().sequence = sequence.get();
  }
  return candidates;
}

std::unique_ptr<Sequence> RunningQueue::take_newest() {
  std::unique_ptr<Sequence> newest = std::move(sequences_.back());
  sequences_.pop_back();
  return newest;
}

std::vector<std::unique_ptr<Sequence>> RunningQueue::take_stopped() {
  std::vector<std::unique_ptr<Sequence>> stopped;
  for (auto& sequence : sequences_) {
    if (sequence->steps_in_flight() == 0 && !sequence->can_continue()) stopped.push_back(std::move(sequence));
  }
  std::erase(sequences_, nullptr);
  return stopped;
}

}  // namespace infer_dist::engine
