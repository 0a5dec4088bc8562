#pragma once

#include <cstdint>

#include "engine/plan/limits.h"

namespace infer_dist {

// Spreads prompts over the steps of a job that is too large to run at once. Sequences that start together
// also reach their full length together, so they leave the cache half idle until then, and their decodes
// read the weights with no prompt to share them. At the pace at which room comes free on average, all ages
// are present at any time.
class PrefillPacer {
 public:
  explicit PrefillPacer(const EngineLimits& limits) : limits_(limits) {}

  // The steps for which a sequence would have to hold all pages, to use as much as it does in its life.
  double steps_for(int32_t length, int32_t shared_pages, int64_t growth) const;

  // The pace holds from when a sequence finds too few pages until none waits. Where slots are the limit,
  // steps are large anyway, and mixing them costs 2%.
  void start() { holds_ = true; }
  void begin_step(bool any_waiting);
  bool holds() const { return holds_; }

  // Whether a step of this size may have another token of a prompt.
  bool allows(int64_t step_tokens) const;
  void spend(double steps, int64_t step_tokens);

 private:
  EngineLimits limits_;
  bool holds_ = false;
  bool has_spent_ = false;  // in this step
  double credit_ = 0;       // in steps
};

}  // namespace infer_dist
