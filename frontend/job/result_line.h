#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/completion/completion.h"
#include "frontend/job/job_counts.h"
#include "frontend/protocol/request_line.h"

namespace infer_dist {

// One request's line in OpenAI's batch output format.
struct ResultLine {
  // Of its request.
  int64_t line = 0;
  int64_t position = 0;

  std::string text;  // with its newline
  JobCounts counts;  // of this result alone
};

// What all the results of a job have in common.
struct ResultHeader {
  std::string model;
  int64_t created = 0;
};

std::string result_id(const RequestLabel& label);

// An error result when the completion has an error.
ResultLine completion_result(const RequestLabel& label, const ResultHeader& header,
                             const Completion& completion);
// About the length of that result, from counts alone.
int64_t likely_result_bytes(const RequestLabel& label, const Completion& completion);

struct ResultSummary {
  int64_t line = 0;
  std::string id;
  JobCounts counts;
  // If the job's context was larger than this, its end played no part in the result.
  int64_t context_used = 0;
};

// Of a result line with its newline.
uint64_t result_checksum(std::string_view text);

// Reads back what `completion_result` wrote. Nothing for a damaged line.
std::optional<ResultSummary> summarize_result(std::string_view text);

}  // namespace infer_dist
