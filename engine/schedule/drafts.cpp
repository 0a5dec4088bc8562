#include "engine/schedule/drafts.h"

#include <algorithm>

namespace infer_dist::engine {

bool verifies_drafts(std::span<const ScheduledChunk> chunks) {
  return std::ranges::any_of(chunks, [](const ScheduledChunk& chunk) { return !chunk.drafts.empty(); });
}

void trim_drafts(std::span<StepCandidate> candidates, int64_t spare_pages, const KvCacheManager& cache) {
  for (auto& [sequence, drafts] : candidates) {
    if (drafts.empty()) continue;
    // Drafts must stop at the length where LongRoPE switches to its long factors. Beyond it, they would be
    // verified with the short factors, whereas an ordinary decode would use the long ones.
    drafts.resize(std::min<int64_t>(std::ssize(drafts), sequence->tokens_until_long_context()));
    const int64_t available = spare_pages + cache.missing_pages(*sequence);
    while (cache.missing_pages(*sequence, std::ssize(drafts)) > available) drafts.pop_back();
    spare_pages = available - cache.missing_pages(*sequence, std::ssize(drafts));
  }
}

}  // namespace infer_dist::engine
