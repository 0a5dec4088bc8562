#include "engine/schedule/sequence.h"

#include "core/base/error.h"

namespace infer_dist {

// The frontend has refused all of these in the user's terms.
const char* request_error(const SequenceRequest& request, const EngineLimits& limits) {
  const int64_t length = std::ssize(request.prompt);
  const SamplingParams& sampling = request.sampling;
  const auto is_foreign = [&](int32_t token) { return token < 0 || token >= limits.vocabulary_size; };
  const auto is_wrong_ban = [&](const std::vector<int32_t>& ban) {
    return ban.size() < 2 || std::ranges::any_of(ban, is_foreign);
  };
  const char* fault = nullptr;
  if (length == 0 || request.max_tokens < 0 || length + request.max_tokens > limits.context_length) {
    fault = "does not fit the context";
  } else if (std::ranges::any_of(request.prompt, is_foreign) ||
             std::ranges::any_of(request.logit_bias, is_foreign, &TokenBias::token) ||
             (request.min_tokens > 0 && std::ranges::any_of(request.stop_token_ids, is_foreign))) {
    fault = "has a token outside the vocabulary";
  } else if (request.top_logprobs &&
             (*request.top_logprobs < 0 || *request.top_logprobs > max_top_logprobs)) {
    fault = "asks for too many log-probabilities";
  } else if (request.score_from && (*request.score_from < 1 || !request.top_logprobs)) {
    fault = "cannot be scored as asked";
  } else if (request.max_tokens == 0 && request.score_from.value_or(length) >= length) {
    fault = "asks for nothing";
  } else if (!(sampling.temperature >= 0 && sampling.top_p > 0 && sampling.min_p >= 0 &&
               sampling.min_p <= 1 && sampling.repetition_penalty > 0)) {
    fault = "has sampling settings out of range";
  } else if (request.output_from && (*request.output_from < 0 || *request.output_from > length)) {
    fault = "has its output outside its tokens";
  } else if (request.grammar && request.stop_token_ids.empty()) {
    fault = "has a grammar, but no stop token";
  } else if (request.allowed_tokens && std::ssize(*request.allowed_tokens) != limits.mask_words()) {
    fault = "has a mask of another size than the vocabulary";
  } else if (request.banned_sequences && std::ranges::any_of(*request.banned_sequences, is_wrong_ban)) {
    fault = "has a banned sequence that is too short, or outside the vocabulary";
  }
  return fault;
}

Sequence::Sequence(SequenceId sequence_id, SequenceRequest wanted, const EngineLimits& limits,
                   ConstraintCompiler* compiler)
    : id(sequence_id),
      request(std::move(wanted)),
      shares_pages(limits.prefix_caching),
      short_context(limits.short_context > 0 ? limits.short_context : INT32_MAX) {
  if (const char* fault = request_error(request, limits)) throw Error("a sequence {}", fault);
  if (LogitsProcessor::is_needed(request))
    logits_processor = std::make_unique<LogitsProcessor>(request, limits, compiler);
  tokens = std::move(request.prompt);
  prompt_length = length();
  chain.long_context = length() > short_context;
  next_score = request.score_from.value_or(prompt_length);
}

void Sequence::rewind() {
  next_score -= awaited_scores;
  awaited = awaited_scores = cached = mapped_pages = reused = 0;
  chain.long_context = length() > short_context;
  slot = -1;
  slot_is_current = spoiled = false;
}

}  // namespace infer_dist
