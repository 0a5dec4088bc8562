#include "engine/schedule/scheduled_chunk.h"

namespace infer_dist {

int32_t ScheduledChunk::accepted_drafts(std::span<const RowResult> results) const {
  int32_t accepted = 0;
  while (accepted < std::ssize(drafts) && results[scored_rows + accepted].chosen.token == drafts[accepted])
    ++accepted;
  return accepted;
}

std::optional<LogitsProcessing> logits_processing_of(std::span<const ScheduledChunk> shares,
                                                     const EngineLimits& limits) {
  const auto is_processed = [](const ScheduledChunk& share) {
    return share.samples && share.sequence->logits_processor && share.sequence->active();
  };
  int64_t rows = 0;
  for (const ScheduledChunk& share : shares) {
    if (is_processed(share) && share.sequence->awaited > 1 &&
        share.sequence->logits_processor->depends_on_output())
      return std::nullopt;
    rows += share.rows();
  }
  LogitsProcessingBuilder builder(rows, limits);
  int64_t end = 0;
  for (const ScheduledChunk& share : shares) {
    int64_t row = end + share.scored_rows;
    end += share.rows();
    if (!is_processed(share)) continue;
    builder.add(row, *share.sequence->logits_processor);
    if (share.drafts.empty()) continue;
    LogitsProcessor ahead = share.sequence->logits_processor->fork();
    for (const int32_t draft : share.drafts) {
      if (!ahead.advance(draft)) break;
      builder.add(++row, ahead);
    }
  }
  return std::move(builder).finish();
}

}  // namespace infer_dist
