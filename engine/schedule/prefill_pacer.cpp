#include "engine/schedule/prefill_pacer.h"

namespace infer_dist::engine {

double PrefillPacer::cost_per_token(const Sequence& sequence, int64_t output_tokens) const {
  // Halfway through its output, a sequence holds its average number of pages.
  const int64_t cached_pages = int64_t{sequence.prefix_hit() / limits_.page_size} * limits_.cache_groups;
  const int64_t pages =
      limits_.pages_for(sequence.length() + static_cast<int32_t>(output_tokens / 2)) - cached_pages;
  const double cache_share = static_cast<double>(std::max<int64_t>(pages, 0)) / limits_.pages;
  const auto lifetime_steps = static_cast<double>(output_tokens * limits_.stages + limits_.steps_in_flight);
  // The prompt's last token counts as a decode, and is not charged.
  return cache_share * lifetime_steps / std::max(sequence.uncomputed() - 1, 1);
}

void PrefillPacer::begin_step(bool stay_engaged) {
  engaged_ = engaged_ && stay_engaged;
  credit_ = engaged_ ? std::min(credit_, 0.0) + 1 : 0;
  step_has_prefill_ = false;
}

}  // namespace infer_dist::engine
