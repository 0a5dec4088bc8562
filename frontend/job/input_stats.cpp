#include "frontend/job/input_stats.h"

#include <algorithm>
#include <utility>

#include "frontend/job/prompt_preview.h"
#include "frontend/job/request_reader.h"

namespace infer_dist::frontend {
namespace {

constexpr int64_t max_named_errors = 10;
constexpr size_t previewed_prompts = 3;
constexpr int64_t longest_expected_output = 1024;

class NoResults final : public ResultSink {
 public:
  void put(ResultLine /*result*/) override { throw Error("a survey has no results"); }
  const JobCounts& counts() const override { return counts_; }

 private:
  JobCounts counts_;
};

}  // namespace

InputStats collect_input_stats(std::span<const std::filesystem::path> paths, const ModelContext& context,
                               engine::GeneratorLimits limits, InputOptions reading) {
  reading.model = &context;
  JobInput input(paths, reading);
  const NoResults sink;
  RequestReader reader(input, context, limits, {}, sink);
  InputStats stats;
  int64_t lengths = 0;
  bool repeats_samples = false;
  while (!reader.at_end()) {
    const std::optional<ReadRequest> read = reader.next(std::chrono::seconds(1));
    if (!read || !read->completion) continue;
    ++stats.counts.requests;
    for (const std::string& warning : read->warnings) stats.remarks.push_back("warning: " + warning);
    if (const std::optional<RequestError>& error = read->completion->error()) {
      ++stats.counts.errors[std::string(error->code())];
      if (stats.counts.failed() <= max_named_errors)
        stats.remarks.push_back(fmt::format("line {}: {}", read->label.line, error->what()));
      continue;
    }
    const CompletionRequest& request = read->completion->request();
    const int64_t prompt = std::ssize(request.prompt);
    const int64_t held = request.scoring ? request.context_needed() : prompt;  // in the KV cache at once
    const int64_t most = request.max_tokens;
    const bool may_stop = !request.stop.empty() || !request.stop_token_ids.empty();
    if (stats.first_prompts.size() < previewed_prompts) {
      stats.first_prompts.push_back(fmt::format("line {}: {} prompt tokens, and up to {} more\n{}",
                                                read->label.line, prompt, most,
                                                preview_prompt(request.prompt, context)));
    }
    if (read->repeats_samples && !std::exchange(repeats_samples, true))
      stats.remarks.emplace_back(repeated_samples_note);
    stats.counts.prompt_tokens += prompt;
    stats.chats += request.chat ? 1 : 0;
    if (request.chat && request.chat->has_special_content &&
        ++stats.chats_with_special_content <= max_named_errors)
      stats.remarks.push_back(
          fmt::format("line {}: a message's content has special tokens", read->label.line));
    stats.samples += request.samples;
    stats.max_output_tokens += request.samples * most;
    stats.longest_prompt = std::max(stats.longest_prompt, held);
    lengths += request.samples * (held + (may_stop ? std::min(most, longest_expected_output) : most) / 2);
  }
  reader.finish();
  stats.typical_length = lengths / std::max<int64_t>(stats.samples, 1);
  return stats;
}

}  // namespace infer_dist::frontend
