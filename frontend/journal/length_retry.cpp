#include "frontend/journal/length_retry.h"

#include <charconv>

namespace infer_dist::frontend {
namespace {

constexpr auto limit_setting = "max_tokens";

int64_t default_limit_of(const JobIdentity& identity) {
  int64_t limit = INT64_MAX;  // stays if the setting is "unlimited"
  if (const auto found = identity.settings.find(limit_setting); found != identity.settings.end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), limit);
  return limit;
}

}  // namespace

LengthRetry::LengthRetry(const JobIdentity& before, const JobIdentity& now)
    : default_before_(default_limit_of(before)), default_now_(default_limit_of(now)) {}

JobIdentity LengthRetry::with_raised_default(JobIdentity before, const JobIdentity& now) const {
  if (default_is_raised()) before.settings[limit_setting] = now.settings.at(limit_setting);
  return before;
}

bool LengthRetry::runs_again(const ResultSummary& result, const RequestLine& request) const {
  const std::optional<int64_t> own_limit = request.max_tokens();
  if (result.id == result_id(request.label())) return !own_limit && default_is_raised();

  // The line has changed, and its earlier text is not stored. Unless it keeps its id and asks for more tokens
  // than it got, it is more likely from another input, and the result must not be lost to it.
  int64_t choices = 0;
  for (const auto& [reason, count] : result.counts.finish_reasons) choices += count;
  return result.custom_id == request.label().custom_id &&
         own_limit.value_or(0) > result.counts.completion_tokens / choices;
}

}  // namespace infer_dist::frontend
