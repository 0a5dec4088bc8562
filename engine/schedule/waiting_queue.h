#pragma once

#include <deque>
#include <memory>

#include "engine/plan/limits.h"
#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

// How much more work a waiting queue wants, to keep the next steps full. Negative if it has too much.
struct QueueRoom {
  int64_t tokens = 0;  // not counting those in the prefix cache
  int64_t sequences = 0;

  bool any() const { return tokens > 0 && sequences > 0; }
  void operator+=(const QueueRoom& other) { *this = {tokens + other.tokens, sequences + other.sequences}; }
  void operator-=(const QueueRoom& other) { *this += {-other.tokens, -other.sequences}; }
};

// The sequences that wait for admission, the next one first. It also counts their prefill tokens, so that
// the caller can stop adding requests when enough are queued.
class WaitingQueue {
 public:
  explicit WaitingQueue(const EngineLimits& limits) : limits_(limits) {}

  bool empty() const { return entries_.empty(); }
  int64_t size() const { return std::ssize(entries_); }
  Sequence& operator[](int64_t index) { return *entries_[index].sequence; }
  QueueRoom room() const;

  void insert(int64_t index, std::unique_ptr<Sequence> sequence);
  std::unique_ptr<Sequence> take(int64_t index);
  void erase(const Sequence& sequence);
  // Counts a sequence's tokens again, after its prefix cache hit may have changed.
  void recount(int64_t index);

 private:
  struct Entry {
    std::unique_ptr<Sequence> sequence;
    int32_t tokens = 0;  // its part of `queued_tokens_`
  };

  EngineLimits limits_;
  std::deque<Entry> entries_;
  int64_t queued_tokens_ = 0;
};

}  // namespace infer_dist::engine
