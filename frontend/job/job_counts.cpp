#include "frontend/job/job_counts.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

constexpr size_t max_first_errors = 5;
constexpr size_t max_error_message_bytes = 500;

std::string describe_breakdown(const std::map<std::string, int64_t>& counts) {
  std::string text;
  for (const auto& [name, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? " (" : ", ", name, count);
  return text.empty() ? text : text + ")";
}

}  // namespace

void JobCounts::add_error(int64_t line, std::string_view code, std::string_view message) {
  JobCounts error{.errors = {{std::string(code), 1}}};
  std::string& shown = error.first_errors[line] =
      text::repair_utf8(message.substr(0, max_error_message_bytes));
  // Blank out control characters: a template can put request text into the message, which must not forge log
  // lines.
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, ' ');
  *this += error;
}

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
  first_errors.insert(other.first_errors.begin(), other.first_errors.end());
  while (first_errors.size() > max_first_errors) first_errors.erase(std::prev(first_errors.end()));
  return *this;
}

std::string describe(const JobCounts& counts) {
  return fmt::format("{} request{}: {} completed{}, {} failed{}; {} prompt and {} completion tokens",
                     counts.requests, counts.requests == 1 ? "" : "s", counts.requests - counts.failed(),
                     describe_breakdown(counts.finish_reasons), counts.failed(),
                     describe_breakdown(counts.errors), counts.prompt_tokens, counts.completion_tokens);
}

std::vector<std::string> describe_remarks(const JobCounts& counts,
                                          const std::set<std::string>& ignored_fields) {
  std::vector<std::string> lines;
  if (!counts.first_errors.empty())
    lines.emplace_back(counts.failed() > std::ssize(counts.first_errors) ? "the first failures:"
                                                                         : "failures:");
  for (const auto& [line, message] : counts.first_errors) lines.push_back("  " + message);
  std::string names;
  for (const std::string& name : ignored_fields) names += (names.empty() ? "" : ", ") + quote(name);
  if (!names.empty()) lines.push_back("ignored fields: " + names);
  return lines;
}

}  // namespace infer_dist::frontend
