#include "engine/schedule/logits_processor.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/error.h"

namespace infer_dist::engine {
namespace {

bool has_penalty(const SamplingParams& sampling) {
  return sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
         sampling.frequency_penalty != 0;
}

}  // namespace

bool LogitsProcessor::is_needed(const SequenceRequest& request) {
  return request.max_tokens > 0 &&
         (has_penalty(request.sampling) || !request.logit_bias.empty() || request.min_tokens > 0 ||
          request.grammar || request.allowed_tokens || request.banned_sequences);
}

LogitsProcessor::LogitsProcessor(const SequenceRequest& request, const EngineLimits& limits,
                                 ConstraintCompiler* compiler)
    : has_penalty_(has_penalty(request.sampling)),
      tokens_to_minimum_(request.min_tokens),
      filter_(request, limits.mask_words()) {
  const std::span<const int32_t> tokens = request.prompt;
  const size_t prompt_length = request.output_from.value_or(tokens.size());
  if (request.sampling.repetition_penalty != 1) {
    std::vector<int32_t> prompt(tokens.begin(), tokens.begin() + static_cast<int64_t>(prompt_length));
    std::ranges::sort(prompt);
    // Sorted, so that each new edit goes at the end. A count of 0 means "in the prompt, but not in the
    // output".
    for (const int32_t token : prompt) edit_of(token).count = 0;
  }
  for (const TokenBias& entry : request.logit_bias) edit_of(entry.token).bias = entry.bias;

  std::vector<int32_t> stop_tokens = request.stop_token_ids;
  std::ranges::sort(stop_tokens);
  if (tokens_to_minimum_ > 0) {
    for (const int32_t token : stop_tokens) stop_biases_.push_back({token, edit_of(token).bias});
    for (const int32_t token : stop_tokens) edit_of(token).bias = -INFINITY;
  }
  if (request.grammar) {
    if (compiler == nullptr) throw Error("a sequence has a grammar, but the engine has no compiler for it");
    constraint_ = compiler->start(*request.grammar, stop_tokens);
  }
  // A resumed sequence has an earlier run's output at the end of its prompt.
  for (const int32_t token : tokens.subspan(prompt_length)) advance(token);
}

LogitsProcessor LogitsProcessor::fork() const {
  LogitsProcessor other(*this);
  if (constraint_) other.constraint_ = constraint_->fork();
  return other;
}

LogitEdit& LogitsProcessor::edit_of(int32_t token) {
  const auto place = std::ranges::lower_bound(edits_, token, {}, &LogitEdit::token);
  return place != edits_.end() && place->token == token ? *place : *edits_.insert(place, {token});
}

bool LogitsProcessor::advance(int32_t token) {
  if (has_penalty_) {
    int32_t& count = edit_of(token).count;
    count = std::max(count, 0) + 1;
  }
  if (tokens_to_minimum_ == 1) {
    for (const TokenBias& entry : stop_biases_) edit_of(entry.token).bias = entry.bias;
    std::erase_if(edits_, [](const LogitEdit& edit) { return edit == LogitEdit{edit.token}; });
  }
  tokens_to_minimum_ = std::max(tokens_to_minimum_ - 1, 0);
  stuck_ = stuck_ || !filter_.advance(token) || (constraint_ && !constraint_->advance(token));
  return !stuck_;
}

}  // namespace infer_dist::engine
