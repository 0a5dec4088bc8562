#include "frontend/job/job_runner.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "frontend/job/time_left.h"
#include "frontend/protocol/log_line.h"

namespace infer_dist::frontend {
namespace {

// Invalid and already answered lines never fill the generator, so without this cap a long run of them would
// stall the running requests.
constexpr int max_lines_between_steps = 4096;
constexpr std::chrono::milliseconds idle_input_wait{200};

// Leaves one CPU each to the engine's thread and the reader. More than one writer only helps with long lists
// of logprobs.
int writing_threads(int cpus) { return std::clamp(cpus - 2, 1, 4); }

}  // namespace

JobRunner::JobRunner(const ModelContext& context, engine::Generator& generator, JobInput& input,
                     ResultSink& sink, SampleFile* samples, CrashLog* crashes, RunSettings settings,
                     std::FILE* log, int cpus)
    : generator_(generator),
      input_(input),
      settings_(std::move(settings)),
      sink_(sink),
      samples_(samples),
      crashes_(crashes),
      quarantine_(crashes != nullptr ? crashes->quarantine() : Quarantine()),
      log_(log),
      progress_("generating", log),
      answered_(sink.counts().requests),
      failed_(sink.counts().failed()),
      pool_(generator),
      reader_(input, context, generator.limits(), settings_.contexts, sink),
      writer_(sink, settings_.header, writing_threads(cpus)) {}

bool JobRunner::run(int64_t total_requests, const std::atomic<bool>& stop) {
  if (answered_ > 0)
    log_message(fmt::format("resuming: {} of {} requests are done", answered_, total_requests));
  const std::string of_total = total_requests > 0 ? fmt::format(" of {}", total_requests) : "";
  while (!reader_.at_end() || !pool_.idle()) {
    if (stop) {
      save_and_stop(of_total);
      return false;
    }
    feed();
    step();
    if (samples_ != nullptr && samples_->due()) save_samples();
    writer_.check();
    progress_.update(answered_, total_requests, describe_progress(total_requests));
  }
  const std::string rate = describe_throughput();
  // Check this before the reader's error is rethrown, since a pipe that a signal has closed may look
  // truncated.
  if (signal_follows_pipe(stop)) {
    save_and_stop(of_total);
    return false;
  }
  writer_.finish();
  reader_.finish();
  input_.require_unchanged();
  sink_.finish(input_, reader_.ignored_fields());
  if (input_.digest().requests == 0) log_message(fmt::format("warning: {} has no requests", input_.names()));
  log_message(describe(sink_.counts()));
  log_message(rate);
  if (restored_tokens_ > 0)
    log_message(fmt::format("took {} generated tokens from an earlier run", restored_tokens_));
  if (pool_.cached_tokens() > 0)
    log_message(fmt::format("took {} prompt tokens from the prefix cache", pool_.cached_tokens()));
  for (const std::string& remark : describe_remarks(sink_.counts(), reader_.ignored_fields()))
    log_message(remark);
  return true;
}

std::string JobRunner::describe_progress(int64_t total_requests) const {
  const double elapsed = seconds();
  std::string text =
      total_requests > 0 ? fmt::format("{} of {}", answered_, total_requests) : std::to_string(answered_);
  text += fmt::format(" requests, {} elapsed", format_duration(elapsed));
  const std::optional<double> left =
      estimate_seconds_left(total_requests - answered_, answered_ - answered_earlier_, elapsed);
  if (left && total_requests > 0) text += fmt::format(", {} left", format_duration(*left));
  return text +
         fmt::format(", {} failed, {}", failed_,
                     format_token_rate(pool_.generated_tokens(), pool_.scored_prompt_tokens(), elapsed));
}

std::string JobRunner::describe_throughput() const {
  const int64_t generated = pool_.generated_tokens();
  const int64_t scored = pool_.scored_prompt_tokens();
  const double elapsed = seconds();
  const std::string work = generated == 0 && scored > 0 ? fmt::format("scored {} prompt tokens", scored)
                                                        : fmt::format("generated {} tokens", generated);
  return fmt::format("{} in {:.1f} s: {}", work, elapsed, format_token_rate(generated, scored, elapsed));
}

bool JobRunner::signal_follows_pipe(const std::atomic<bool>& stop) const {
  const Clock::time_point pipe_end = input_.pipe_end();
  if (pipe_end == Clock::time_point()) return false;
  while (!stop && Clock::now() < pipe_end + settings_.signal_delay)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return stop;
}

void JobRunner::save_and_stop(const std::string& of_total) {
  if (samples_ != nullptr) save_samples();
  writer_.finish();
  if (samples_ != nullptr) samples_->wait();
  sink_.stop(reader_.ignored_fields());
  log_message(fmt::format("stopped after {}{} requests", sink_.counts().requests, of_total));
}

void JobRunner::feed() {
  for (int lines = 0; lines < max_lines_between_steps; ++lines) {
    if (!pool_.idle() && !(pool_.wants_more() && running_.held_bytes() <= sink_.max_held_bytes())) return;
    // Wait for more input from a pipe only if no request is running.
    if (!next_) next_ = reader_.next(pool_.idle() ? idle_input_wait : LineReader::no_wait);
    if (!next_ || quarantine_holds_back(next_->label.line)) return;
    if (next_->completion) admit(std::move(*next_));
    next_.reset();
  }
}

bool JobRunner::quarantine_holds_back(int64_t line) const {
  if (running_.size() == 0 || running_.first().line > quarantine_.last_line) return false;
  return line > quarantine_.last_line || running_.size() >= quarantine_.group;
}

void JobRunner::admit(ReadRequest request) {
  for (const std::string& warning : request.warnings) log_message("warning: " + warning);
  if (request.repeats_samples && !std::exchange(noted_repeated_samples_, true))
    log_message(repeated_samples_note);
  const int64_t line = request.label.line;
  if (crashes_ != nullptr && crashes_->is_poison(request.label)) {
    log_message(fmt::format("warning: giving up line {}, which crashes the engine", line));
    request.completion.emplace(RequestError(error_codes::engine_crashed,
                                            "the engine crashed twice at the same token while it ran alone"));
  }
  Completion& completion = *request.completion;
  if (samples_ != nullptr && !completion.error())
    restored_tokens_ += samples_->restore(request.label, completion);
  running_.add(std::move(request.label));
  if (completion.error()) return answer(line, std::move(completion));
  if (line <= quarantine_.last_line && !std::exchange(canary_has_run_, true)) run_canary();
  if (request.cut_by_cache) cut_by_cache_.insert(line);
  pool_.add(line, std::move(completion));
}

// Runs a trivial prompt before the quarantined requests. If the engine crashes on everything, it does so
// here, and no request gets the blame.
void JobRunner::run_canary() {
  log_message(fmt::format("after repeated crashes, the requests up to line {} run {} at a time",
                          quarantine_.last_line, quarantine_.group));
  generator_.submit(0, {.prompt = {0}, .max_tokens = std::min(2, generator_.limits().context_length - 1)});
  while (!generator_.idle()) generator_.poll();
}

void JobRunner::step() {
  if (crashes_ != nullptr && running_.size() > 0) {
    const RequestLabel& first = running_.first();
    CrashSnapshot snapshot{first.line, running_.last().line, running_.size()};
    const Completion* alone =
        quarantine_.group == 1 && first.line <= quarantine_.last_line ? pool_.find(first.line) : nullptr;
    if (alone != nullptr) {
      snapshot.alone = first.hash;
      snapshot.tokens = alone->completion_tokens();
    }
    crashes_->track(snapshot);
  }
  std::vector<CompletionPool::Finished> finished;
  try {
    finished = pool_.step();
  } catch (const std::exception&) {
    if (crashes_ != nullptr) crashes_->note_crash();
    throw;
  }
  for (auto& [line, completion] : finished) answer(static_cast<int64_t>(line), std::move(completion));
  if (crashes_ != nullptr && running_.size() == 0) crashes_->track({});
}

void JobRunner::save_samples() {
  std::vector<SampleFile::Unfinished> requests;
  running_.for_each([&](const RequestLabel& label) {
    if (const Completion* completion = pool_.find(label.line)) requests.push_back({&label, completion});
  });
  samples_->save(requests);
}

void JobRunner::answer(int64_t line, Completion completion) {
  // Fail an answer that only the KV cache's size has cut short. With finish reason "length", it would look as
  // if it had reached max_tokens or the model's own context.
  if (cut_by_cache_.erase(line) > 0 && !completion.error() &&
      std::ranges::count(completion.choices(), "length", &Choice::finish_reason) > 0) {
    completion = Completion(RequestError(
        error_codes::context_length_exceeded,
        "the answer outgrew the {} tokens that the KV cache holds of the model's context of {}; use "
        "--retry-failed with more memory, or accept shorter answers with --max-model-len",
        std::ssize(completion.request().prompt) + completion.request().max_tokens, settings_.contexts.model));
  }
  ++answered_;
  failed_ += completion.error() ? 1 : 0;
  RequestLabel label = running_.finish(line, completion);
  writer_.put(std::move(label), std::move(completion));
}

void JobRunner::log_message(std::string_view message) {
  progress_.clear();
  log_line(log_, message);
}

}  // namespace infer_dist::frontend
