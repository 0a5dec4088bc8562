#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/step_data.h"

namespace infer_dist::engine {

// The logit edits and token masks of a step's rows. core/ops/logits_processing.h describes the format.
struct LogitsProcessing {
  std::vector<ProcessedRow> rows;  // one for each logit row, or empty if no row is changed
  std::vector<LogitEdit> edits;
  std::vector<uint32_t> masks;
};

// One forward pass, as the host describes it: a batch of sequences with some new tokens each, and the tokens
// whose logits are needed. Prefill and decode are not told apart, and may share a step.
struct Step {
  std::vector<StepSequence> sequences;
  std::vector<int32_t> token_ids;  // packed, in the order of the sequences
  std::vector<StepRow> rows;
  std::vector<int32_t> new_pages;  // new page table entries: [entries, cache groups]
  // Unset if it depends on tokens that earlier steps are still sampling. The forward pass then starts anyway,
  // and only sampling waits.
  std::optional<LogitsProcessing> logits_processing = LogitsProcessing();
};

// Messages between the ranks of a replica, in the format of wire.h.
std::string serialize(const Step& step);
Step deserialize_step(std::string_view bytes);
std::string serialize(const LogitsProcessing& logits_processing);
LogitsProcessing deserialize_logits_processing(std::string_view bytes);

// The largest number of alternative tokens that any row asks for.
int32_t most_top_logprobs(const Step& step);

// Results as a message. Only the first `top_logprobs` alternatives of each row are sent.
std::string serialize(std::span<const RowResult> results, int32_t top_logprobs);
std::vector<RowResult> deserialize_results(std::string_view bytes);

}  // namespace infer_dist::engine
