#include "engine/schedule/request_check.h"

#include <algorithm>

namespace infer_dist::engine {

const char* request_error(const SequenceRequest& request, const EngineLimits& limits) {
  const int64_t length = std::ssize(request.prompt);
  const SamplingParams& sampling = request.sampling;
  const auto is_unknown = [&](int32_t token) { return token < 0 || token >= limits.vocabulary_size; };
  const auto is_invalid_ban = [&](const std::vector<int32_t>& ban) {
    return ban.size() < 2 || std::ranges::any_of(ban, is_unknown);
  };
  const char* error = nullptr;
  if (length == 0 || request.max_tokens < 0 || length + request.max_tokens > limits.context_length) {
    error = "does not fit the context";
  } else if (std::ranges::any_of(request.prompt, is_unknown) ||
             std::ranges::any_of(request.alternatives, is_unknown) ||
             std::ranges::any_of(request.logit_bias, is_unknown, &TokenBias::token) ||
             (request.min_tokens > 0 && std::ranges::any_of(request.stop_token_ids, is_unknown))) {
    error = "has a token outside the vocabulary";
  } else if (request.top_logprobs &&
             (*request.top_logprobs < 0 || *request.top_logprobs > max_top_logprobs)) {
    error = "asks for too many log-probabilities";
  } else if (request.score_from && (*request.score_from < 1 || !request.top_logprobs)) {
    error = "cannot be scored as asked";
  } else if (request.max_tokens == 0 && request.score_from.value_or(length) >= length) {
    error = "asks for nothing";
  } else if (!request.alternatives.empty() &&
             (request.max_tokens > 0 || std::ssize(request.alternatives) >= limits.max_logit_rows)) {
    error = "has more alternatives than a step can score, or generates beside them";
  } else if (!(sampling.temperature >= 0 && sampling.top_p > 0 && sampling.min_p >= 0 &&
               sampling.min_p <= 1 && sampling.repetition_penalty > 0)) {
    error = "has sampling settings out of range";
  } else if (request.output_from && (*request.output_from < 0 || *request.output_from > length)) {
    error = "has its output outside its tokens";
  } else if (request.grammar && request.stop_token_ids.empty()) {
    error = "has a grammar, but no stop token";
  } else if (request.allowed_tokens && std::ssize(*request.allowed_tokens) != limits.mask_words()) {
    error = "has a mask of another size than the vocabulary";
  } else if (request.banned_sequences && std::ranges::any_of(*request.banned_sequences, is_invalid_ban)) {
    error = "has a banned sequence that is too short, or outside the vocabulary";
  }
  return error;
}

}  // namespace infer_dist::engine
