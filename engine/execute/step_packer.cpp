#include "engine/execute/step_packer.h"

#include <algorithm>
#include <cstring>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/ops/step_inputs.h"
#include "kernels/attention/decoder_op.h"

namespace infer_dist::engine {
namespace {

// The StepCounts come first, and the logit rows right after them.
constexpr int64_t rows_offset = sizeof(StepCounts);
static_assert(rows_offset % alignof(StepRow) == 0);

int64_t after(int64_t offset, int64_t bytes) { return round_up(offset + bytes, 16); }

template <typename List>
int64_t put(const List& list, std::byte* bytes, int64_t offset) {
  const auto source = std::as_bytes(std::span(list));
  std::ranges::copy(source, bytes + offset);
  return offset + std::ssize(source);
}

int64_t logits_processing_bytes(size_t rows, size_t edits, size_t mask_words) {
  return static_cast<int64_t>(sizeof(LogitsProcessingHeader) + rows * sizeof(ProcessedRow) +
                              edits * sizeof(LogitEdit) + mask_words * sizeof(uint32_t));
}

}  // namespace

StepPacker::StepPacker(std::vector<NamedPlanner> planners, const EngineLimits& limits)
    : planners_(std::move(planners)),
      page_size_(limits.page_size),
      cache_groups_(limits.cache_groups),
      max_reused_pages_(limits.max_reused_pages()) {}

StepPacker::Offsets StepPacker::offsets(const Bucket& bucket) const {
  Offsets places{.sequences = after(rows_offset, bucket.logit_rows * int64_t{sizeof(StepRow)})};
  places.token_ids = after(places.sequences, bucket.sequences * int64_t{sizeof(StepSequence)});
  places.new_pages = after(places.token_ids, bucket.tokens * size_of(DType::int32));
  for (const auto& [input, planner] : planners_) {
    places.plans.push_back(places.new_pages);
    places.new_pages =
        after(places.new_pages, planner.layout(kernels::attention_capacity(sizes_of(bucket))).bytes());
  }
  return places;
}

int64_t StepPacker::capacity(const Bucket& bucket) const {
  const int64_t new_pages =
      (bucket.tokens / page_size_ + bucket.sequences + max_reused_pages_) * int64_t{cache_groups_};
  return offsets(bucket).new_pages + new_pages * size_of(DType::int32);
}

int64_t StepPacker::pack(const Step& step, const Bucket& bucket, bool sample, std::byte* bytes) {
  const Offsets places = offsets(bucket);
  const StepCounts counts{static_cast<int32_t>(step.token_ids.size()),
                          static_cast<int32_t>(step.sequences.size()), static_cast<int32_t>(step.rows.size()),
                          sample ? static_cast<int32_t>(step.rows.size()) : 0};
  if (counts.tokens > bucket.tokens || counts.sequences > bucket.sequences ||
      counts.logit_rows > bucket.logit_rows ||
      places.new_pages + std::ssize(step.new_pages) * size_of(DType::int32) > capacity(bucket)) {
    throw Error("a step of {} tokens, {} sequences and {} logit rows exceeds its bucket", counts.tokens,
                counts.sequences, counts.logit_rows);
  }
  std::memcpy(bytes, &counts, sizeof counts);
  put(step.rows, bytes, rows_offset);
  put(step.sequences, bytes, places.sequences);
  put(step.token_ids, bytes, places.token_ids);
  sequences_.resize(step.sequences.size());
  std::ranges::transform(step.sequences, sequences_.begin(), kernels::attention_sequence);
  for (size_t plan = 0; plan < planners_.size(); ++plan) {
    planners_[plan].planner.plan(sequences_, kernels::attention_capacity(sizes_of(bucket)),
                                 bytes + places.plans[plan]);
  }
  return put(step.new_pages, bytes, places.new_pages);
}

int64_t StepPacker::logits_processing_capacity(const EngineLimits& limits) {
  return logits_processing_bytes(limits.max_logit_rows, limits.max_logit_edits(),
                                 int64_t{limits.max_logit_rows} * limits.mask_words());
}

int64_t StepPacker::pack(const LogitsProcessing& logits_processing, std::span<std::byte> bytes) {
  if (logits_processing_bytes(logits_processing.rows.size(), logits_processing.edits.size(),
                              logits_processing.masks.size()) > std::ssize(bytes))
    throw Error("a step's {} edits and its masks exceed their room", logits_processing.edits.size());
  const LogitsProcessingHeader header{static_cast<int32_t>(logits_processing.rows.size()),
                                      static_cast<int32_t>(logits_processing.edits.size())};
  std::memcpy(bytes.data(), &header, sizeof header);
  const int64_t edits = put(logits_processing.rows, bytes.data(), sizeof header);
  return put(logits_processing.masks, bytes.data(), put(logits_processing.edits, bytes.data(), edits));
}

std::map<std::string, int64_t> StepPacker::input_offsets(const Bucket& bucket) const {
  const Offsets places = offsets(bucket);
  std::map<std::string, int64_t> by_name = {{step_input_names.counts, 0},
                                            {step_input_names.rows, rows_offset},
                                            {step_input_names.sequences, places.sequences},
                                            {step_input_names.token_ids, places.token_ids},
                                            {step_input_names.new_pages, places.new_pages}};
  for (size_t plan = 0; plan < planners_.size(); ++plan) by_name[planners_[plan].input] = places.plans[plan];
  return by_name;
}

}  // namespace infer_dist::engine
