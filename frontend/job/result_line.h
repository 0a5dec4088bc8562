#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/completion/completion.h"
#include "frontend/job/job_counts.h"
#include "frontend/protocol/request_line.h"

// Writes a job's result lines, and parses them back when the job resumes.

namespace infer_dist::frontend {

// One request's result, as a line in OpenAI's batch output format.
struct ResultLine {
  // The request's line number and position, as in RequestLabel.
  int64_t line = 0;
  int64_t position = 0;

  std::string text;  // with its newline
  JobCounts counts;  // the counts of this result alone
};

// The `model` and `created` members, which are the same in all results of a job.
struct ResultHeader {
  std::string model;
  int64_t created = 0;
  // For a table, which has a row for each sample: a result with several also lists their `sample_tokens`.
  bool counts_samples = false;
};

std::string result_id(const RequestLabel& label);

// Formats the result of a finished completion, or its error if it has one.
ResultLine completion_result(const RequestLabel& label, const ResultHeader& header,
                             const Completion& completion);
// Estimates the length of that result without formatting it.
int64_t likely_result_bytes(const RequestLabel& label, const Completion& completion);

struct ResultSummary {
  int64_t line = 0;
  std::string id;
  std::string custom_id;
  JobCounts counts;
  // If the job's context length was larger than this, it did not affect the result. It is 0 if all choices
  // stopped by themselves, the total token count if one ended with "length", and INT64_MAX if the prompt was
  // truncated or scored in windows, or the request failed for lack of context.
  int64_t context_used = 0;
};

// `text` is a result line, including its newline.
uint64_t result_checksum(std::string_view text);

// Parses a line that `completion_result` wrote. Returns nullopt if it is corrupt.
std::optional<ResultSummary> summarize_result(std::string_view text);

}  // namespace infer_dist::frontend
