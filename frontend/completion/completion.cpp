#include "frontend/completion/completion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/protocol/hash.h"

namespace infer_dist::frontend {
namespace {

bool has_nan_score(const std::vector<engine::ScoredToken>& tokens) {
  return std::ranges::any_of(tokens,
                             [](const engine::ScoredToken& token) { return std::isnan(token.logprob); });
}

}  // namespace

Completion::Completion(CompletionRequest request, const text::Tokenizer* tokenizer)
    : request_(std::move(request)), tokenizer_(tokenizer) {
  if (tokenizer != nullptr && !request_.scoring)
    after_prompt_.emplace(*tokenizer, request_.before_output(), request_.skip_special_tokens);
}

void Completion::resume(std::vector<engine::ScoredToken> prompt_scores,
                        std::vector<std::vector<engine::ScoredToken>> choices) {
  prompt_scores_ = std::move(prompt_scores);
  waiting_choices_ = std::move(choices);
}

bool Completion::add_resumed_tokens(int32_t index) {
  if (waiting_choices_.empty()) return false;
  std::vector<engine::ScoredToken> tokens = std::move(waiting_choices_.front());
  waiting_choices_.erase(waiting_choices_.begin());
  // The earlier run may have had a longer context, and so more tokens than fit now.
  tokens.resize(std::min<size_t>(tokens.size(), request_.max_tokens));
  return std::ranges::any_of(tokens,
                             [&](engine::ScoredToken& token) { return add_token(index, std::move(token)); });
}

std::unique_ptr<ChoiceDecoder> Completion::new_decoder() {
  if (!stop_table_) stop_table_ = std::make_shared<const text::StopTable>(request_.stop);
  text::StopMatcher stops(all_started() ? std::exchange(stop_table_, nullptr) : stop_table_,
                          request_.include_stop_str_in_output);
  return std::make_unique<ChoiceDecoder>(*tokenizer_, *after_prompt_, std::move(stops));
}

std::optional<engine::SequenceRequest> Completion::start_choice() {
  if (request_.scoring) return start_pass();
  const int32_t index = started_sequences();
  running_.push_back(true);
  choices_.emplace_back();
  if (request_.reasoning) choices_.back().splitter.emplace(*request_.reasoning);
  decoders_.push_back(tokenizer_ != nullptr ? new_decoder() : nullptr);

  const bool stopped = add_resumed_tokens(index);
  const std::vector<int32_t>& resumed = choices_.back().tokens;
  const int32_t max_tokens = request_.max_tokens - static_cast<int32_t>(resumed.size());

  // Only the first choice scores the prompt, so that the others can take it from the prefix cache.
  const std::optional<int32_t> score_from =
      index == 0 && resumed.empty() ? request_.score_from : std::nullopt;
  if (score_from) prompt_scores_.clear();  // scores restored from an earlier run may be incomplete
  if (stopped || (max_tokens == 0 && !score_from)) {
    finish_choice(index, stopped);
    return std::nullopt;
  }
  engine::SequenceRequest sequence{
      .prompt = request_.prompt,
      .max_tokens = max_tokens,
      .sampling = request_.sampling,
      .stop_token_ids = request_.stop_token_ids,
      .top_logprobs = score_from ? std::max(request_.logprobs, request_.prompt_logprobs) : request_.logprobs,
      .score_from = score_from,
      .logit_bias = request_.logit_bias,
      .min_tokens = request_.min_tokens,
      .grammar = request_.grammar,
      .output_from = static_cast<int32_t>(request_.prompt.size()),
      .allowed_tokens = request_.allowed_tokens,
      .banned_sequences = request_.banned_sequences,
      .rank_scores = request_.prompt_logprobs.has_value()};
  // Restored tokens are prefilled after the prompt. Sampling depends only on seed and position, so the output
  // continues as it would have.
  sequence.prompt.insert(sequence.prompt.end(), resumed.begin(), resumed.end());
  sequence.sampling.seed = stable_hash(std::to_string(index), request_.sampling.seed);
  return sequence;
}

void Completion::apply(int32_t index, engine::SequenceUpdate update) {
  if (index == 0) cached_tokens_ += update.cached_tokens;
  if (update.finish == engine::FinishReason::non_finite_logits || has_nan_score(update.prompt_scores) ||
      has_nan_score(update.tokens)) {
    error_ = RequestError(error_codes::non_finite_logits,
                          "the model's logits were not finite; if it runs in float16, try --dtype bfloat16");
    return;
  }
  if (update.finish == engine::FinishReason::no_token_allowed) {
    error_ = RequestError(error_codes::no_token_allowed,
                          "no token of the model can continue the output under the request's constraint, "
                          "allowed_token_ids and bad_words");
    return;
  }
  if (request_.scoring) {
    scorer_.add_scores(index, update.prompt_scores);
    running_[index] = !update.finish;
    if (update.finish && ++finished_passes_ == request_.sequences()) finish_scoring();
    return;
  }
  for (engine::ScoredToken& score : update.prompt_scores) prompt_scores_.push_back(std::move(score));
  for (engine::ScoredToken& token : update.tokens) {
    if (!add_token(index, std::move(token))) continue;
    finish_choice(index, true);
    return;
  }
  if (update.finish) finish_choice(index, update.finish == engine::FinishReason::stop_token);
}

bool Completion::add_token(int32_t index, engine::ScoredToken token) {
  Choice& choice = choices_[index];
  ChoiceDecoder* decoder = decoders_[index].get();
  const int32_t id = token.token;
  choice.tokens.push_back(id);
  ++completion_tokens_;
  if (request_.logprobs) {
    choice.scores.push_back(std::move(token));
    choice.text_offsets.push_back(decoder == nullptr ? 0 : decoder->characters());
  }
  const bool is_stop_token = std::ranges::binary_search(request_.stop_token_ids, id);
  if (decoder == nullptr) return is_stop_token;
  if (!is_stop_token || request_.include_stop_str_in_output) decoder->push(request_, choice);
  return is_stop_token || decoder->stopped();
}

void Completion::finish_choice(int32_t index, bool stopped) {
  Choice& choice = choices_[index];
  if (const std::unique_ptr<ChoiceDecoder> decoder = std::move(decoders_[index])) {
    decoder->finish(request_, choice);
    stopped = stopped || decoder->stopped();
  }
  choice.finish_reason = stopped ? "stop" : "length";
  running_[index] = false;
  ++finished_choices_;
}

std::optional<engine::SequenceRequest> Completion::start_pass() {
  choices_.resize(1);
  // A prompt of one token has nothing to score.
  if (request_.sequences() == 0) {
    finish_scoring();
    return std::nullopt;
  }
  running_.push_back(true);
  return scorer_.start_pass(request_);
}

void Completion::finish_scoring() {
  Choice& choice = choices_.front();
  if (request_.scores_choices()) {
    const ScoredChoice& answer = scorer_.likeliest(*request_.scoring);
    choice.text = answer.text;
    choice.tokens = answer.tokens;
  }
  choice.finish_reason = "stop";
  ++finished_choices_;
}

}  // namespace infer_dist::frontend
