#include "engine/schedule/admission.h"

#include <algorithm>
#include <utility>

namespace infer_dist::engine {

void Admission::admit(WaitingQueue& waiting, RunningQueue& running, StepBuilder& builder) {
  // A sequence whose prefix this very step computes is deferred to the next step, where it gets a cache hit.
  // Later sequences may overtake it, but a slot stays reserved for it, and its pages count in the forecast.
  int64_t deferred = 0;
  int64_t hit_pages = 0;
  bool has_forecast = false;
  while (deferred < std::min(waiting.size(), cache_.free_slots()) && builder.has_room_for_prefill()) {
    Sequence& next = waiting[deferred];
    const bool prefix_is_ready = cache_.match_prefix(next);
    waiting.recount(deferred);
    // Cached pages cost no compute, but their page table entries must fit the step's upload.
    hit_pages += next.prefix_hit() / limits_.page_size;
    if (hit_pages > limits_.max_reused_pages()) return;
    if (!cache_.can_admit(next)) return pacer_.engage();

    // The forecast is the costliest part of planning, so a step that admits nothing does not make one.
    if (!std::exchange(has_forecast, true)) reset_forecast(running);
    const double pacing_cost = pacer_.cost_per_token(next, lengths_.remaining_tokens(next));
    forecast_.add(demand_of(next, pacing_cost));
    // A sequence that runs alone always fits, whatever the forecast's margins say.
    if (!running.empty() && forecast_.peak_pages() > limits_.pages) return pacer_.engage();

    if (!prefix_is_ready) {
      ++deferred;
      continue;
    }
    if (!builder.has_room_for(next)) return;
    next.start(cache_.admit(next), pacing_cost);
    running.push(waiting.take(deferred));
    builder.add(next);
  }
}

void Admission::reset_forecast(const RunningQueue& running) {
  std::vector<PageDemand> demands;
  demands.reserve(running.size());
  for (const auto& sequence : running) {
    demands.push_back(demand_of(*sequence, sequence->pacing_cost()));
    demands.back().shared_pages = cache_.shared_pages(*sequence);
  }
  forecast_.reset(std::move(demands));
}

PageDemand Admission::demand_of(const Sequence& sequence, double pacing_cost) const {
  const int64_t uncomputed = sequence.length() - sequence.computed();
  // Pacing spreads a prefill over several steps. They count as growth, because the sequence finishes that
  // much later, and the other sequences keep growing meanwhile.
  const auto prefill_tokens = static_cast<double>(std::max<int64_t>(uncomputed - 1, 0));
  const auto prefill_steps = static_cast<int64_t>(pacer_.engaged() ? pacing_cost * prefill_tokens : 0);
  const int64_t steps = limits_.steps_in_flight;
  return {.length = sequence.length(),
          .growth = lengths_.remaining_tokens(sequence) + prefill_steps,
          .pages = &sequence.page_table.groups[0].pages,
          .in_flight_tokens = std::min(uncomputed, steps * limits_.max_tokens) + steps};
}

}  // namespace infer_dist::engine
