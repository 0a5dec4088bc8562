#include "frontend/job/job_counts.h"

#include <fmt/core.h>

namespace infer_dist {
namespace {

std::string describe_breakdown(const std::map<std::string, int64_t>& counts) {
  std::string text;
  for (const auto& [name, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? " (" : ", ", name, count);
  return text.empty() ? text : text + ")";
}

}  // namespace

int64_t JobCounts::failed() const {
  int64_t total = 0;
  for (const auto& [code, count] : errors) total += count;
  return total;
}

JobCounts& JobCounts::operator+=(const JobCounts& other) {
  requests += other.requests;
  prompt_tokens += other.prompt_tokens;
  completion_tokens += other.completion_tokens;
  for (const auto& [reason, count] : other.finish_reasons) finish_reasons[reason] += count;
  for (const auto& [code, count] : other.errors) errors[code] += count;
  return *this;
}

std::string describe(const JobCounts& counts) {
  return fmt::format("{} request{}: {} completed{}, {} failed{}; {} prompt and {} completion tokens",
                     counts.requests, counts.requests == 1 ? "" : "s", counts.requests - counts.failed(),
                     describe_breakdown(counts.finish_reasons), counts.failed(),
                     describe_breakdown(counts.errors), counts.prompt_tokens, counts.completion_tokens);
}

}  // namespace infer_dist
