#include "frontend/job_runner.h"

#include <algorithm>
#include <utility>

namespace infer_dist {
namespace {

// Bad and already answered lines never fill the generator, so a long run of them would hold up its steps.
constexpr int max_lines_between_steps = 4096;
constexpr std::chrono::milliseconds idle_input_wait{200};

// Only long lists of log-probabilities keep more than one busy. The steps and the reader have a CPU each.
int writing_threads(int cpus) { return std::clamp(cpus - 2, 1, 4); }

}  // namespace

JobRunner::JobRunner(const ModelContext& context, Generator& generator, LineReader& input, ResultSink& sink,
                     ResultStamp stamp, std::FILE* log, int cpus)
    : input_(input),
      sink_(sink),
      log_(log),
      progress_("generating", log),
      answered_(sink.counts().requests),
      failed_(sink.counts().failed()),
      pool_(generator),
      reader_(input, context, generator.limits(), sink),
      writer_(sink, std::move(stamp), writing_threads(cpus)) {}

bool JobRunner::run(int64_t total_requests, const std::atomic<bool>& stop) {
  if (answered_ > 0) say(fmt::format("resuming: {} of {} requests are done", answered_, total_requests));
  const std::string of_total = total_requests > 0 ? fmt::format(" of {}", total_requests) : "";
  while (!reader_.at_end() || !pool_.idle()) {
    if (stop) {
      writer_.finish();
      sink_.stop();
      say(fmt::format("stopped after {}{} requests", answered_, of_total));
      return false;
    }
    feed();
    for (auto& [line, completion] : pool_.step()) answer(static_cast<int64_t>(line), std::move(completion));
    writer_.check();
    progress_.update(answered_, total_requests,
                     fmt::format("{}{} requests, {} failed, {:.0f} tokens/s", answered_, of_total, failed_,
                                 tokens_per_second()));
  }
  writer_.finish();
  const std::string rate = fmt::format("generated {} tokens in {:.1f} s: {:.0f} tokens/s",
                                       pool_.generated_tokens(), seconds(), tokens_per_second());
  sink_.finish(input_.digest());
  if (input_.digest().requests == 0) say(fmt::format("warning: {} has no requests", input_.name()));
  say(describe(sink_.counts()));
  say(rate);
  if (pool_.cached_tokens() > 0)
    say(fmt::format("took {} prompt tokens from the prefix cache", pool_.cached_tokens()));
  return true;
}

void JobRunner::feed() {
  for (int lines = 0; lines < max_lines_between_steps; ++lines) {
    if (!pool_.idle() && !(pool_.wants_more() && running_.held_bytes() <= sink_.max_held_bytes())) return;
    // Only a job with nothing to run waits for a silent pipe.
    std::optional<ReadRequest> request = reader_.next(pool_.idle() ? idle_input_wait : LineReader::no_wait);
    if (!request) return;
    if (request->completion) admit(std::move(*request));
  }
}

void JobRunner::admit(ReadRequest request) {
  for (const std::string& warning : request.warnings) say("warning: " + warning);
  const int64_t line = request.label.line;
  running_.add(std::move(request.label));
  if (request.completion->error()) {
    answer(line, std::move(*request.completion));
  } else {
    pool_.add(line, std::move(*request.completion));
  }
}

void JobRunner::answer(int64_t line, Completion completion) {
  ++answered_;
  failed_ += completion.error() ? 1 : 0;
  RequestLabel label = running_.finish(line, completion);
  writer_.put(std::move(label), std::move(completion));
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
