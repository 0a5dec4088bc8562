#pragma once

#include <deque>
#include <memory>

#include "engine/plan/limits.h"
#include "engine/schedule/sequence.h"

namespace infer_dist {

// What a queue would still like to have. It is negative in one that has too much.
struct QueueRoom {
  int64_t tokens = 0;  // that the prefix cache does not have
  int64_t sequences = 0;

  bool any() const { return tokens > 0 && sequences > 0; }
  void operator+=(const QueueRoom& other) { *this = {tokens + other.tokens, sequences + other.sequences}; }
  void operator-=(const QueueRoom& other) { *this += {-other.tokens, -other.sequences}; }
};

// The sequences that wait for a slot, the next one first, and how much work they are for the coming steps.
class WaitingQueue {
 public:
  explicit WaitingQueue(const EngineLimits& limits) : limits_(limits) {}

  int64_t size() const { return std::ssize(sequences_); }
  Sequence& operator[](int64_t index) { return *sequences_[index]; }
  QueueRoom room() const;

  void insert(int64_t index, std::unique_ptr<Sequence> sequence);
  std::unique_ptr<Sequence> take(int64_t index);
  void erase(const Sequence& sequence);
  // After other pages have been found for it in the prefix cache.
  void reweigh(Sequence& sequence);

 private:
  EngineLimits limits_;
  std::deque<std::unique_ptr<Sequence>> sequences_;
  int64_t backlog_ = 0;  // the sum of theirs
};

}  // namespace infer_dist
