#pragma once

#include "engine/speculate/drafter.h"
#include "tests/engine/simulated_device.h"
#include "tests/support/random.h"

namespace infer_dist::engine {

// A drafter that knows SimulatedDevice's model, and makes mistakes at a chosen rate.
class SimulatedDrafter final : public Drafter {
 public:
  SimulatedDrafter(int32_t vocabulary, uint64_t seed) : vocabulary_(vocabulary), dice_(seed) {}

  std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> batch) override {
    std::vector<std::vector<int32_t>> drafts;
    for (const DraftRequest& asked : batch) {
      ++requests;
      std::vector<int32_t>& draft = drafts.emplace_back();
      uint32_t history = std::accumulate(asked.tokens.begin(), asked.tokens.end(), 1U, simulated_history);
      while (std::ssize(draft) < asked.count) {
        draft.push_back(guess(simulated_choice(history, vocabulary_).token));
        history = simulated_history(history, draft.back());
      }
    }
    return drafts;
  }

  int64_t capacity_tokens() const override { return memory; }

  int32_t wrong_one_in = 0;  // one draft in this many is wrong; 0 for none
  bool harmful = false;      // some wrong drafts are the poison token, or lie outside the vocabulary
  int64_t memory = Drafter::capacity_tokens();
  int64_t requests = 0;  // how many it has been given

 private:
  int32_t guess(int32_t right) {
    if (wrong_one_in == 0 || !dice_.one_in(wrong_one_in)) return right;
    if (harmful && dice_.one_in(10)) return simulated_poison(vocabulary_) + dice_.between(0, 1);
    return (right + 1) % simulated_poison(vocabulary_);
  }

  int32_t vocabulary_;
  Dice dice_;
};

}  // namespace infer_dist::engine
