#include "engine/schedule/waiting_queue.h"

#include <algorithm>
#include <utility>

namespace infer_dist::engine {

QueueRoom WaitingQueue::room() const {
  // Enough to fill every step that can start before the caller gets to add more, and one step to spare.
  const int64_t steps = limits_.steps_in_flight + 1;
  return {steps * limits_.max_tokens - queued_tokens_, steps * limits_.max_sequences - size()};
}

void WaitingQueue::insert(int64_t index, std::unique_ptr<Sequence> sequence) {
  entries_.insert(entries_.begin() + index, Entry{std::move(sequence)});
  recount(index);
}

std::unique_ptr<Sequence> WaitingQueue::take(int64_t index) {
  Entry entry = std::move(entries_[index]);
  entries_.erase(entries_.begin() + index);
  queued_tokens_ -= entry.tokens;
  return std::move(entry.sequence);
}

void WaitingQueue::erase(const Sequence& sequence) {
  const auto holds_it = [&](const Entry& entry) { return entry.sequence.get() == &sequence; };
  take(std::ranges::find_if(entries_, holds_it) - entries_.begin());
}

void WaitingQueue::recount(int64_t index) {
  Entry& entry = entries_[index];
  // Cached tokens take no room in a step. They still count a little, or a queue of long prompts that are
  // nearly all cached could fill the host's memory.
  const int32_t length = entry.sequence->length();
  // Tokens shared with the previous sequence will be cached by the time this one starts.
  const int32_t shared = limits_.prefix_caching ? entry.sequence->request().shared_tokens : 0;
  const int32_t cached = std::max(entry.sequence->prefix_hit(), shared);
  const int32_t tokens = std::max(length - cached, length / reuse_ratio);
  queued_tokens_ += tokens - std::exchange(entry.tokens, tokens);
}

}  // namespace infer_dist::engine
