#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/generator.h"
#include "frontend/completion/choice_decoder.h"
#include "frontend/protocol/request.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist {

// Gathers the updates of a request's sequences into its choices.
class Completion {
 public:
  // With a tokenizer this takes time by the prompt's length, so that starting a choice need not.
  Completion(CompletionRequest request, const Tokenizer* tokenizer);
  // Of a request that cannot run.
  explicit Completion(const RequestError& error) : error_(error) {}

  // Before the first choice begins: what an earlier run has generated, by choice. Each choice takes its
  // tokens as if they had just been drawn, and its sequence has them at the end of its prompt.
  void resume(std::vector<ScoredToken> prompt_scores, std::vector<std::vector<ScoredToken>> choices);
  // Those tokens, of the choices that have not begun.
  const std::vector<std::vector<ScoredToken>>& waiting_choices() const { return waiting_choices_; }

  // Begins the next choice, and returns its sequence. Without one, the choice is complete already.
  std::optional<SequenceRequest> start_choice();
  // Takes the update of an unfinished choice. If the choice then has a finish reason, or the completion an
  // error, the sequence is no longer needed.
  void apply(int32_t index, SequenceUpdate update);

  bool all_started() const { return std::ssize(choices_) == request_.samples; }
  bool finished() const { return error_ || finished_choices_ == request_.samples; }

  const CompletionRequest& request() const { return request_; }
  const Tokenizer* tokenizer() const { return tokenizer_; }
  const std::vector<Choice>& choices() const { return choices_; }
  // Of the prompt's tokens from `request().score_from` on. All choices share them.
  const std::vector<ScoredToken>& prompt_scores() const { return prompt_scores_; }
  const std::optional<RequestError>& error() const { return error_; }
  int64_t completion_tokens() const { return completion_tokens_; }

 private:
  std::unique_ptr<ChoiceDecoder> new_decoder();
  // True when the token ends the choice.
  bool add_token(int32_t index, ScoredToken token);
  // The same, for the tokens that `resume` has for the choice.
  bool add_resumed_tokens(int32_t index);
  void finish_choice(int32_t index, bool stopped);

  CompletionRequest request_;
  const Tokenizer* tokenizer_ = nullptr;
  std::optional<IncrementalDecoder> after_prompt_;  // each choice begins with a copy
  std::vector<Choice> choices_;
  std::vector<std::unique_ptr<ChoiceDecoder>>
      decoders_;  // by choice; null once finished or without a tokenizer
  // Built for the first choice, so that a request in a queue has none. The decoders keep it after the last.
  std::shared_ptr<const StopTable> stop_table_;
  std::vector<ScoredToken> prompt_scores_;
  std::vector<std::vector<ScoredToken>> waiting_choices_;
  std::optional<RequestError> error_;
  int32_t finished_choices_ = 0;
  int64_t completion_tokens_ = 0;
};

}  // namespace infer_dist
