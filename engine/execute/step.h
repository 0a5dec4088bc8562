#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/program/step.h"

namespace infer_dist {

// Of a step's logit rows; see core/ops/logits_processing.h.
struct LogitsProcessing {
  std::vector<ProcessedRow> rows;  // empty if none is changed
  std::vector<LogitEdit> edits;
  std::vector<uint32_t> masks;
};

// One pass through the model, on the host: sequences with some new tokens each, and the tokens that
// need logits.
struct Step {
  std::vector<StepSequence> sequences;
  std::vector<int32_t> token_ids;
  std::vector<StepRow> rows;
  std::vector<int32_t> new_pages;  // [entries, cache groups]
  // Unset while it depends on tokens that earlier steps have yet to give. Sampling then waits for it.
  std::optional<LogitsProcessing> logits_processing = LogitsProcessing();
};

// For the other ranks, which run the same build.
std::string serialize(const Step& step);
Step deserialize_step(std::string_view bytes);
std::string serialize(const LogitsProcessing& logits_processing);
LogitsProcessing deserialize_logits_processing(std::string_view bytes);

int32_t most_top_logprobs(const Step& step);

// Likewise, with only the first `top_logprobs` alternatives of each row.
std::string serialize(std::span<const RowResult> results, int32_t top_logprobs);
std::vector<RowResult> deserialize_results(std::string_view bytes);

}  // namespace infer_dist
