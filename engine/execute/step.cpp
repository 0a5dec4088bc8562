#include "engine/execute/step.h"

#include <algorithm>

#include "engine/execute/wire.h"

namespace infer_dist::engine {
namespace {

void visit_logits_processing(auto& wire, auto& logits_processing) {
  wire(logits_processing.rows, logits_processing.edits, logits_processing.masks);
}

}  // namespace

std::string serialize(const Step& step) {
  WireWriter write;
  write(step.sequences, step.token_ids, step.rows, step.new_pages, step.logits_processing.has_value());
  if (step.logits_processing) visit_logits_processing(write, *step.logits_processing);
  return std::move(write).bytes();
}

Step deserialize_step(std::string_view bytes) {
  Step step;
  WireReader read(bytes);
  bool has_logits_processing = false;
  read(step.sequences, step.token_ids, step.rows, step.new_pages, has_logits_processing);
  step.logits_processing.reset();
  if (has_logits_processing) visit_logits_processing(read, step.logits_processing.emplace());
  return step;
}

std::string serialize(const LogitsProcessing& logits_processing) {
  WireWriter write;
  visit_logits_processing(write, logits_processing);
  return std::move(write).bytes();
}

LogitsProcessing deserialize_logits_processing(std::string_view bytes) {
  LogitsProcessing logits_processing;
  WireReader read(bytes);
  visit_logits_processing(read, logits_processing);
  return logits_processing;
}

int32_t most_top_logprobs(const Step& step) {
  int32_t most = 0;
  for (const StepRow& row : step.rows) most = std::max(most, row.top_logprobs);
  return most;
}

std::string serialize(std::span<const RowResult> results, int32_t top_logprobs) {
  WireWriter write;
  write(results.size(), top_logprobs);
  for (const RowResult& result : results) {
    write(result.chosen, result.rank);
    for (const TokenLogprob& other : std::span(result.top).first(top_logprobs)) write(other);
  }
  return std::move(write).bytes();
}

std::vector<RowResult> deserialize_results(std::string_view bytes) {
  WireReader read(bytes);
  size_t rows = 0;
  int32_t top_logprobs = 0;
  read(rows, top_logprobs);
  std::vector<RowResult> results(rows);
  for (RowResult& result : results) {
    read(result.chosen, result.rank);
    for (TokenLogprob& other : std::span(result.top).first(top_logprobs)) read(other);
  }
  return results;
}

}  // namespace infer_dist::engine
