#include "engine/execute/step.h"

#include <algorithm>

#include "engine/execute/wire.h"

namespace infer_dist {
namespace {

void carry_steering(auto& wire, auto& steering) { wire(steering.rows, steering.edits, steering.masks); }

}  // namespace

std::string serialize(const Step& step) {
  WireWriter write;
  write(step.sequences, step.token_ids, step.rows, step.new_pages, step.steering.has_value());
  if (step.steering) carry_steering(write, *step.steering);
  return std::move(write).bytes();
}

Step deserialize_step(std::string_view bytes) {
  Step step;
  WireReader read(bytes);
  bool has_steering = false;
  read(step.sequences, step.token_ids, step.rows, step.new_pages, has_steering);
  step.steering.reset();
  if (has_steering) carry_steering(read, step.steering.emplace());
  return step;
}

std::string serialize(const Steering& steering) {
  WireWriter write;
  carry_steering(write, steering);
  return std::move(write).bytes();
}

Steering deserialize_steering(std::string_view bytes) {
  Steering steering;
  WireReader read(bytes);
  carry_steering(read, steering);
  return steering;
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

}  // namespace infer_dist
