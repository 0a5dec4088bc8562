#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "engine/generator.h"
#include "frontend/completion/completion.h"
#include "frontend/completion/request_memory_budget.h"

namespace infer_dist::frontend {

// Runs requests on a Generator, which nothing else may use meanwhile. Jobs and the server both drive the
// engine through it. It submits a request's samples only when the generator has room and the
// RequestMemoryBudget allows, so a large `n` does not hold `n` copies of the prompt in memory.
class CompletionPool {
 public:
  struct Finished {
    uint64_t key;
    Completion completion;
  };

  explicit CompletionPool(engine::Generator& generator,
                          int64_t replica_budget_bytes = RequestMemoryBudget::default_replica_bytes)
      : generator_(generator), budget_(generator.replicas(), replica_budget_bytes) {}

  bool wants_more() const { return starting_.empty() && has_room(); }
  // `key` must be below 2^48 and unique among the requests that `step` has not yet returned. `completion`
  // must not have started or failed.
  void add(uint64_t key, Completion completion);
  // Drops a running request, which `step` will then never return. Does nothing if it has already finished.
  void cancel(uint64_t key);

  // True when `step` has returned every request.
  bool idle() const { return running_.empty() && finished_.empty(); }
  // Advances the generator by a step, and returns the requests that have finished or failed.
  std::vector<Finished> step();

  // Returns a running request, or null once it has finished.
  const Completion* find(uint64_t key) const;
  int64_t generated_tokens() const { return generated_tokens_; }
  // The prompt tokens of the scoring requests that have succeeded.
  int64_t scored_prompt_tokens() const { return scored_prompt_tokens_; }
  // Prompt tokens that came from the prefix cache, summed over choices.
  int64_t cached_tokens() const { return cached_tokens_; }

 private:
  bool has_room() const { return generator_.wants_more() && budget_.has_room(); }
  void start_choices();
  void route(engine::SequenceUpdate update);
  void drop_choices(uint64_t key, const Completion& completion);
  void retire(uint64_t key);

  engine::Generator& generator_;
  RequestMemoryBudget budget_;
  std::unordered_map<uint64_t, Completion> running_;
  std::deque<uint64_t> starting_;  // running requests with choices left to start, oldest first
  std::vector<Finished> finished_;
  int64_t generated_tokens_ = 0;
  int64_t scored_prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
};

}  // namespace infer_dist::frontend
