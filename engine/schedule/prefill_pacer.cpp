#include "engine/schedule/prefill_pacer.h"

#include <algorithm>
#include <limits>

namespace infer_dist {
namespace {

// Steps with prompts are filled up to a multiple of this, which no matrix product pads.
constexpr int64_t tile_tokens = 256;

}  // namespace

double PrefillPacer::steps_for(int32_t length, int32_t shared_pages, int64_t growth) const {
  const int64_t pages = limits_.pages_for(length + static_cast<int32_t>(growth / 2)) -
                        int64_t{shared_pages} * limits_.cache_groups;
  const double share = static_cast<double>(std::max<int64_t>(pages, 0)) / limits_.pages;
  return share * static_cast<double>(growth * limits_.stages + limits_.steps_in_flight);
}

void PrefillPacer::begin_step(bool any_waiting) {
  holds_ = holds_ && any_waiting;
  credit_ = holds_ ? std::min(credit_, 0.0) + 1 : 0;
  has_spent_ = false;
}

bool PrefillPacer::allows(int64_t step_tokens) const {
  return !holds_ || step_tokens == 0 || credit_ > 0 || (has_spent_ && step_tokens % tile_tokens != 0);
}

void PrefillPacer::spend(double steps, int64_t step_tokens) {
  // A step without decodes has nothing to share the weights with, and so takes all that it can.
  if (step_tokens == 0) credit_ = std::numeric_limits<double>::infinity();
  if (holds_) credit_ -= steps;
  has_spent_ = true;
}

}  // namespace infer_dist
