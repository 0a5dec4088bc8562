#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/generator.h"
#include "frontend/completion/choice_decoder.h"
#include "frontend/protocol/request.h"
#include "frontend/protocol/request_error.h"
#include "frontend/score/scorer.h"

namespace infer_dist::frontend {

// The state of one request while it runs. It makes an engine sequence for each of the `n` choices, and
// collects their updates into text, logprobs and finish reasons. A request that scores has one choice, and a
// sequence for each of its passes.
class Completion {
 public:
  // Decodes the prompt once, as context for detokenising. That takes time linear in the prompt, so construct
  // it off the engine's thread.
  Completion(CompletionRequest request, const text::Tokenizer* tokenizer);
  // A request that has failed before it could run.
  explicit Completion(const RequestError& error) : error_(error) {}

  // Restores the tokens that an earlier run generated, per choice. Call it before the first choice starts.
  // Each choice replays its tokens as if they had just been sampled, and its sequence prefills them after the
  // prompt.
  void resume(std::vector<engine::ScoredToken> prompt_scores,
              std::vector<std::vector<engine::ScoredToken>> choices);
  // The restored tokens of the choices that have not started yet.
  const std::vector<std::vector<engine::ScoredToken>>& waiting_choices() const { return waiting_choices_; }

  // Starts the next choice or pass and returns its sequence for the engine, or nullopt if there is nothing to
  // run.
  std::optional<engine::SequenceRequest> start_choice();
  // Applies an engine update to a running sequence. If that then no longer runs, or the completion has an
  // error, the caller should cancel the sequence.
  void apply(int32_t index, engine::SequenceUpdate update);

  // Sequences are numbered from 0, in the order of their start.
  int32_t started_sequences() const { return static_cast<int32_t>(running_.size()); }
  bool is_running(int32_t index) const { return running_[index]; }
  bool all_started() const { return started_sequences() == request_.sequences(); }
  bool finished() const { return error_ || finished_choices_ == request_.samples; }

  const CompletionRequest& request() const { return request_; }
  const text::Tokenizer* tokenizer() const { return tokenizer_; }
  const std::vector<Choice>& choices() const { return choices_; }
  // Logprobs of the prompt's tokens from `request().score_from` on. All choices share them.
  const std::vector<engine::ScoredToken>& prompt_scores() const { return prompt_scores_; }
  const Scorer& scorer() const { return scorer_; }
  const std::optional<RequestError>& error() const { return error_; }
  int64_t completion_tokens() const { return completion_tokens_; }
  // The prompt tokens that the first sequence took from the prefix cache.
  int32_t cached_tokens() const { return cached_tokens_; }

 private:
  std::unique_ptr<ChoiceDecoder> new_decoder();
  // Returns true if the token ends the choice.
  bool add_token(int32_t index, engine::ScoredToken token);
  // Replays the choice's restored tokens. Returns true if one of them ends the choice.
  bool add_resumed_tokens(int32_t index);
  void finish_choice(int32_t index, bool stopped);
  std::optional<engine::SequenceRequest> start_pass();
  void finish_scoring();

  CompletionRequest request_;
  const text::Tokenizer* tokenizer_ = nullptr;
  // A detokeniser that has seen the prompt. Each choice starts from a copy of it.
  std::optional<text::IncrementalDecoder> after_prompt_;
  std::vector<Choice> choices_;
  // Per choice. Null once the choice has finished, and for a model without a tokenizer.
  std::vector<std::unique_ptr<ChoiceDecoder>> decoders_;
  // Built when the first choice starts, so that queued requests do not pay for it. After the last choice has
  // started, only the decoders hold it.
  std::shared_ptr<const text::StopTable> stop_table_;
  std::vector<engine::ScoredToken> prompt_scores_;
  std::vector<std::vector<engine::ScoredToken>> waiting_choices_;
  std::vector<bool> running_;  // per started sequence
  Scorer scorer_;
  int32_t finished_passes_ = 0;
  std::optional<RequestError> error_;
  int32_t finished_choices_ = 0;
  int64_t completion_tokens_ = 0;
  int32_t cached_tokens_ = 0;
};

}  // namespace infer_dist::frontend
