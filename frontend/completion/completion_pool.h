#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "engine/generator.h"
#include "frontend/completion/completion.h"
#include "frontend/completion/request_memory_budget.h"

namespace infer_dist {

// Runs requests on a Generator, of which it is the only user. A request's samples are handed over only as
// the generator wants them, so a large `n` does not multiply the prompt in memory, and only while their
// tables fit in a budget.
class CompletionPool {
 public:
  struct Finished {
    uint64_t key;
    Completion completion;
  };

  explicit CompletionPool(Generator& generator,
                          int64_t replica_budget_bytes = RequestMemoryBudget::default_replica_bytes)
      : generator_(generator), budget_(generator.replicas(), replica_budget_bytes) {}

  bool wants_more() const { return starting_.empty() && has_room(); }
  // `key` is below 2^48, and differs from those of the requests that `step` has not yet returned.
  // `completion` has neither begun nor failed.
  void add(uint64_t key, Completion completion);
  // `step` will not return a request that is still running.
  void cancel(uint64_t key);

  // True when `step` has returned every request.
  bool idle() const { return running_.empty() && finished_.empty(); }
  // Advances the generator by a step, and returns the requests that have finished or failed.
  std::vector<Finished> step();

  // Null once the request has finished.
  const Completion* find(uint64_t key) const;
  int64_t generated_tokens() const { return generated_tokens_; }
  // Prompt tokens that came from the prefix cache, summed over choices.
  int64_t cached_tokens() const { return cached_tokens_; }

 private:
  bool has_room() const { return generator_.wants_more() && budget_.has_room(); }
  void start_choices();
  void route(SequenceUpdate update);
  void drop_choices(uint64_t key, const Completion& completion);
  void retire(uint64_t key);

  Generator& generator_;
  RequestMemoryBudget budget_;
  std::unordered_map<uint64_t, Completion> running_;
  std::deque<uint64_t> starting_;  // the running requests that have choices left to start, oldest first
  std::vector<Finished> finished_;
  int64_t generated_tokens_ = 0;
  int64_t cached_tokens_ = 0;
};

}  // namespace infer_dist
