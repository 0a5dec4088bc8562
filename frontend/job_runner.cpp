#include "frontend/job_runner.h"

#include <utility>

#include "core/format.h"

namespace infer_dist {
namespace {

// Bad and already answered lines never fill the generator, so a long run of them would hold up its steps.
constexpr int max_lines_between_steps = 4096;
constexpr size_t max_field_warnings = 100;
constexpr std::chrono::milliseconds idle_input_wait{200};

}  // namespace

JobRunner::JobRunner(const ModelContext& context, Generator& generator, ResultSink& sink, ResultStamp stamp,
                     std::FILE* log)
    : context_(context),
      limits_(generator.limits()),
      pool_(generator, context.tokenizer),
      sink_(sink),
      stamp_(std::move(stamp)),
      log_(log),
      progress_("generating", log) {}

void JobRunner::run(LineReader& input, int64_t total_requests) {
  if (sink_.counts().requests > 0) {
    say(fmt::format("resuming: {} of {} requests are done", sink_.counts().requests, total_requests));
  }
  const std::string of_total = total_requests > 0 ? fmt::format(" of {}", total_requests) : "";
  while (!input.at_end() || !pool_.idle()) {
    feed(input);
    for (const auto& [line, completion] : pool_.step()) {
      sink_.put(completion_result(running_.at(line), stamp_, completion));
      running_.erase(line);
    }
    sink_.flush();
    const JobCounts& counts = sink_.counts();
    progress_.update(counts.requests, total_requests,
                     fmt::format("{}{} requests, {} failed, {:.0f} tokens/s", counts.requests, of_total,
                                 counts.failed(), tokens_per_second()));
  }
  const std::string rate = fmt::format("generated {} tokens in {:.1f} s: {:.0f} tokens/s",
                                       pool_.generated_tokens(), seconds(), tokens_per_second());
  sink_.finish(input.digest());
  if (input.digest().requests == 0) say(fmt::format("warning: {} has no requests", input.name()));
  say(describe(sink_.counts()));
  say(rate);
  if (pool_.cached_tokens() > 0)
    say(fmt::format("took {} prompt tokens from the prefix cache", pool_.cached_tokens()));
}

void JobRunner::feed(LineReader& input) {
  for (int lines = 0; lines < max_lines_between_steps; ++lines) {
    if (!pool_.idle() && !(pool_.wants_more() && sink_.has_room())) return;
    // Only a job with nothing to run, and nothing new to flush, waits for its input.
    const InputLine* line = input.peek(pool_.idle() && lines == 0 ? idle_input_wait : LineReader::no_wait);
    if (line == nullptr) return;
    admit(*line);
    input.pop();
  }
}

void JobRunner::admit(const InputLine& text) {
  const RequestLine line(text);
  const RequestLabel& label = line.label();
  const bool repeated = line.claims_id() && !ids_.insert(label.custom_id);
  if (!sink_.expect(label.line)) return;
  warn_of_unknown_fields(line);
  try {
    if (repeated) {
      throw RequestError(error_codes::duplicate_custom_id, "an earlier line has the id {}",
                         quote(label.custom_id));
    }
    pool_.add(label.line, line.request(context_, limits_));
    running_.emplace(label.line, label);
  } catch (const RequestError& error) {
    sink_.put(error_result(label, error));
  }
}

void JobRunner::warn_of_unknown_fields(const RequestLine& line) {
  for (const std::string& name : line.unknown_fields()) {
    if (unknown_fields_.size() == max_field_warnings) return;
    if (!unknown_fields_.insert(quote(name)).second) continue;
    say(fmt::format("warning: ignoring the field {}, first seen on line {}", quote(name), line.label().line));
    if (unknown_fields_.size() == max_field_warnings) say("warning: further ignored fields are not named");
  }
}

void JobRunner::say(std::string_view message) {
  progress_.clear();
  log_line(log_, message);
}

void log_line(std::FILE* log, std::string_view message) {
  if (log == nullptr) return;
  // A message that cannot be shown is no reason to stop the work.
  static_cast<void>(std::fputs(fmt::format("{}\n", message).c_str(), log));
  static_cast<void>(std::fflush(log));
}

}  // namespace infer_dist
