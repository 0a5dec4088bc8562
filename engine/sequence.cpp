#include "engine/sequence.h"

#include "core/error.h"

namespace infer_dist {
namespace {

// The frontend has refused all of these in the user's terms. On the device they would corrupt memory.
void check_request(const SequenceRequest& request, const EngineLimits& limits) {
  const int64_t length = std::ssize(request.prompt);
  const SamplingParams& sampling = request.sampling;
  const char* fault = nullptr;
  if (length == 0 || request.max_tokens < 0 || length + request.max_tokens > limits.context_length) {
    fault = "does not fit the context";
  } else if (std::ranges::min(request.prompt) < 0 ||
             std::ranges::max(request.prompt) >= limits.vocabulary_size) {
    fault = "has a token outside the vocabulary";
  } else if (request.top_logprobs &&
             (*request.top_logprobs < 0 || *request.top_logprobs > max_top_logprobs)) {
    fault = "asks for too many log-probabilities";
  } else if (request.score_from && (*request.score_from < 1 || !request.top_logprobs)) {
    fault = "cannot be scored as asked";
  } else if (request.max_tokens == 0 && request.score_from.value_or(length) >= length) {
    fault = "asks for nothing";
  } else if (!(sampling.temperature >= 0 && sampling.top_p > 0 && sampling.min_p >= 0 &&
               sampling.min_p <= 1)) {
    fault = "has sampling settings out of range";
  }
  if (fault != nullptr) throw Error("a sequence {}", fault);
}

}  // namespace

Sequence::Sequence(SequenceId sequence_id, SequenceRequest wanted, const EngineLimits& limits)
    : id(sequence_id), request(std::move(wanted)), shares_pages(limits.prefix_caching) {
  check_request(request, limits);
  tokens = std::move(request.prompt);
  prompt_length = length();
  next_score = request.score_from.value_or(prompt_length);
}

void Sequence::rewind() {
  next_score -= awaited_scores;
  awaited = awaited_scores = cached = mapped_pages = reused = 0;
  slot = -1;
  spoiled = false;
}

}  // namespace infer_dist
