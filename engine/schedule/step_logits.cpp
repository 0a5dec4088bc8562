#include "engine/schedule/step_logits.h"

#include <unordered_map>
#include <utility>

#include "core/base/error.h"
#include "engine/schedule/sequence.h"

namespace infer_dist::engine {
namespace {

// Packs the rows' edits and masks into the flat arrays that are uploaded. A mask object that several rows
// share is packed once.
class LogitsProcessingBuilder {
 public:
  LogitsProcessingBuilder(int64_t rows, int64_t mask_words) : rows_(rows), mask_words_(mask_words) {}

  void add(int64_t row, LogitsProcessor& processor) {
    const std::vector<LogitEdit>& edits = processor.edits();
    const std::shared_ptr<const TokenMask> mask = processor.mask();
    if (edits.empty() && !mask) return;
    packed_.rows.resize(rows_);
    packed_.rows[row] = {static_cast<int32_t>(packed_.edits.size()), static_cast<int32_t>(edits.size())};
    packed_.edits.insert(packed_.edits.end(), edits.begin(), edits.end());
    if (!mask) return;
    if (std::ssize(*mask) < mask_words_) throw Error("a grammar's mask is shorter than the vocabulary");
    const auto [entry, added] = mask_offsets_.try_emplace(mask, static_cast<int32_t>(packed_.masks.size()));
    if (added) packed_.masks.insert(packed_.masks.end(), mask->begin(), mask->begin() + mask_words_);
    packed_.rows[row].mask = entry->second;
  }

  LogitsProcessing finish() && { return std::move(packed_); }

 private:
  int64_t rows_;
  int64_t mask_words_;
  LogitsProcessing packed_;
  std::unordered_map<std::shared_ptr<const TokenMask>, int32_t> mask_offsets_;
};

// Null if the chunk needs no logits processing. Rows that score a prompt are never processed.
LogitsProcessor* processor_of(const ScheduledChunk& chunk) {
  return chunk.samples && chunk.sequence->active() ? chunk.sequence->logits_processor() : nullptr;
}

}  // namespace

std::optional<LogitsProcessing> gather_logits_processing(std::span<const ScheduledChunk> chunks,
                                                         const EngineLimits& limits) {
  int64_t rows = 0;
  for (const ScheduledChunk& chunk : chunks) {
    const LogitsProcessor* processor = processor_of(chunk);
    // One pending token is the one that this chunk will sample. Any more are still being sampled by earlier
    // steps, so the processor is not up to date.
    if (processor != nullptr && processor->depends_on_output() && chunk.sequence->pending_tokens() > 1)
      return std::nullopt;
    rows += chunk.rows();
  }

  LogitsProcessingBuilder builder(rows, limits.mask_words());
  int64_t end = 0;
  for (const ScheduledChunk& chunk : chunks) {
    int64_t row = end + chunk.scored_rows;
    end += chunk.rows();
    LogitsProcessor* processor = processor_of(chunk);
    if (processor == nullptr) continue;
    builder.add(row, *processor);
    if (chunk.drafts.empty()) continue;
    // A draft's row is processed as if it and the drafts before it had been accepted.
    LogitsProcessor ahead = processor->fork();
    for (const int32_t draft : chunk.drafts) {
      if (!ahead.advance(draft)) break;
      builder.add(++row, ahead);
    }
  }
  return std::move(builder).finish();
}

}  // namespace infer_dist::engine
