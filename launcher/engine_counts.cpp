#include "launcher/engine_counts.h"

#include "runtime/log.h"

namespace infer_dist::launcher {

void print_engine_counts(const engine::EngineCounts& counts, bool speculation) {
  if (counts.preemptions > 0)
    runtime::say(fmt::format("the KV cache ran out, and sequences were preempted {}",
                             runtime::count_of(counts.preemptions, "time")));
  if (!speculation) return;
  const engine::DraftCounts& drafts = counts.drafts;
  runtime::say(fmt::format("accepted {} of {} in {}", drafts.accepted,
                           runtime::count_of(drafts.drafted, "draft"),
                           runtime::count_of(drafts.verifications, "verification")));
}

}  // namespace infer_dist::launcher
