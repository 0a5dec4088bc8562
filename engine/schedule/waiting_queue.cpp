#include "engine/schedule/waiting_queue.h"

#include <algorithm>
#include <utility>

namespace infer_dist {

QueueRoom WaitingQueue::room() const {
  // Enough to fill every step that can start before the caller is asked again, and one more.
  const int64_t steps = limits_.steps_in_flight + 1;
  return {steps * limits_.max_tokens - backlog_, steps * limits_.max_sequences - size()};
}

void WaitingQueue::insert(int64_t index, std::unique_ptr<Sequence> sequence) {
  reweigh(*sequence);
  sequences_.insert(sequences_.begin() + index, std::move(sequence));
}

std::unique_ptr<Sequence> WaitingQueue::take(int64_t index) {
  std::unique_ptr<Sequence> sequence = std::move(sequences_[index]);
  sequences_.erase(sequences_.begin() + index);
  backlog_ -= std::exchange(sequence->backlog, 0);
  return sequence;
}

void WaitingQueue::erase(const Sequence& sequence) {
  take(std::ranges::find(sequences_, &sequence, &std::unique_ptr<Sequence>::get) - sequences_.begin());
}

void WaitingQueue::reweigh(Sequence& sequence) {
  // Cached tokens fill no step, but long prompts that are nearly all cached must not fill the host's memory.
  const int32_t uncached = sequence.length() - sequence.chain.published * limits_.page_size;
  const int32_t backlog = std::max(uncached, sequence.length() / reuse_ratio);
  backlog_ += backlog - std::exchange(sequence.backlog, backlog);
}

}  // namespace infer_dist
