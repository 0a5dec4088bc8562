#include "launcher/engine_counts.h"

#include "runtime/log.h"

namespace infer_dist {

void print_engine_counts(const EngineCounts& counts, bool speculation) {
  if (counts.preemptions > 0)
    say(fmt::format("the KV cache ran out, and sequences were preempted {}",
                    count_of(counts.preemptions, "time")));
  if (!speculation) return;
  const DraftCounts& drafts = counts.drafts;
  say(fmt::format("accepted {} of {} in {}", drafts.accepted, count_of(drafts.drafted, "draft"),
                  count_of(drafts.verifications, "verification")));
}

}  // namespace infer_dist
