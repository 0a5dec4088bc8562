#include "frontend/job/request_reader.h"

#include <utility>

#include "core/base/format.h"
#include "frontend/completion/request_bytes.h"
#include "frontend/protocol/hash.h"

namespace infer_dist::frontend {
namespace {

// The read-ahead holds seconds of GPU work, which is enough time to tokenise even the longest line.
constexpr int64_t max_requests_ahead = 4096;
constexpr int64_t max_bytes_ahead = 16 << 20;
// Tokenising a line of this size takes about as long as an engine step.
constexpr size_t slow_line_bytes = 128 << 10;
constexpr std::chrono::milliseconds silent_input_wait{100};

engine::GeneratorLimits with_context(engine::GeneratorLimits limits, int32_t context_length) {
  if (context_length > 0) limits.context_length = context_length;
  return limits;
}

bool is_seeded_by_line_number(const RequestLine& line, const CompletionRequest& request) {
  const SamplingParams& sampling = request.sampling;
  const bool draws = request.max_tokens > 0 && sampling.temperature > 0 && sampling.top_k != 1;
  // A request has this seed only if neither it nor --seed has given one.
  return draws && !line.claims_id() && sampling.seed == stable_hash(line.label().custom_id, 0);
}

}  // namespace

RequestReader::RequestReader(JobInput& input, const ModelContext& context, engine::GeneratorLimits engine,
                             ContextLengths contexts, const ResultSink& sink)
    : input_(input),
      context_(context),
      limits_(with_context(engine, contexts.job)),
      engine_context_(engine.context_length),
      model_context_(contexts.model),
      sink_(sink),
      queue_(max_requests_ahead, max_bytes_ahead),
      worker_(std::async(std::launch::async, [this] { queue_.close_after([this] { read_all(); }); })) {}

std::optional<ReadRequest> RequestReader::next(std::chrono::milliseconds timeout) {
  while (auto item = queue_.pop(delayed_ ? std::optional(timeout) : std::nullopt)) {
    delayed_ = !item->has_value();
    if (!delayed_) return std::move(*item);
  }
  at_end_ = queue_.drained();
  return std::nullopt;
}

void RequestReader::read_all() {
  for (; const InputLine* line = await_line(); input_.pop()) {
    if (!input_.can_rewind() && line->text.size() > slow_line_bytes) queue_.push(std::nullopt, 0);
    ReadRequest request = prepare(*line);
    const int64_t bytes =
        request.completion ? request_bytes(request.label, request.completion->request()) : 0;
    if (!queue_.push(std::move(request), bytes)) return;
  }
}

const InputLine* RequestReader::await_line() {
  for (bool announced = false; !queue_.closed(); input_.wait(silent_input_wait)) {
    const InputLine* line = input_.peek(LineReader::no_wait);
    if (line != nullptr || input_.at_end()) return line;
    if (!std::exchange(announced, true)) queue_.push(std::nullopt, 0);
  }
  return nullptr;
}

ReadRequest RequestReader::prepare(const InputLine& text) {
  const RequestLine line(text);
  const RequestLabel& label = line.label();
  const bool repeated = line.claims_id() && !ids_.insert(label.custom_id);
  std::vector<std::string> warnings = ignored_fields_.note(line);
  if (sink_.has_result(label.line)) return {};
  ReadRequest request{.label = label, .warnings = std::move(warnings)};
  try {
    if (repeated) {
      throw RequestError(error_codes::duplicate_custom_id, "an earlier line has the id {}",
                         quote(label.custom_id));
    }
    request.completion.emplace(line.request(context_, limits_), context_.tokenizer);
    require_full_windows(request.completion->request());
    request.cut_by_cache = is_cut_by_cache(line, request.completion->request());
  } catch (const RequestError& error) {
    request.completion.emplace(RequestError(error.code(), "{}{}", error.what(), input_.place_in_file()));
    return request;
  }
  const CompletionRequest& parsed = request.completion->request();
  request.repeats_samples = is_seeded_by_line_number(line, parsed);
  if (const int64_t needed = parsed.context_needed(); needed > engine_context_) {
    throw InputError(
        "line {}{} may need {} tokens of the context of {} that the job's earlier results had, but this "
        "run's KV cache holds only {}; give it more memory or more ranks",
        label.line, input_.place_in_file(), needed, limits_.context_length, engine_context_);
  }
  return request;
}

// A score must not depend on how much memory the job happened to have.
void RequestReader::require_full_windows(const CompletionRequest& request) const {
  if (!request.scoring || request.scoring->window == 0 || request.scoring->window >= model_context_) return;
  throw RequestError(
      error_codes::context_length_exceeded,
      "the prompt has {} tokens, and the KV cache holds only {} of the model's context of {}; use "
      "--retry-failed with more memory, or accept shorter windows with --max-model-len",
      request.prompt.size(), limits_.context_length, model_context_);
}

bool RequestReader::is_cut_by_cache(const RequestLine& line, const CompletionRequest& request) const {
  const int32_t context = limits_.context_length;
  if (context >= model_context_ || std::ssize(request.prompt) + request.max_tokens < context) return false;
  return line.request(context_, with_context(limits_, context + 1)).max_tokens > request.max_tokens;
}

}  // namespace infer_dist::frontend
