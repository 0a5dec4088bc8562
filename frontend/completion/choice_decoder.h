#pragma once

#include <memory>
#include <string>
#include <utility>

#include "frontend/completion/choice.h"
#include "frontend/protocol/request.h"
#include "text/stop_matcher.h"
#include "text/tokenizer/incremental_decoder.h"

namespace infer_dist::frontend {

// Detokenises one running choice, and detects when its text ends it: at a stop string in the answer, or after
// the first tool call if the request allows only one.
class ChoiceDecoder {
 public:
  ChoiceDecoder(const text::Tokenizer& tokenizer, text::IncrementalDecoder decoder, text::StopMatcher stops)
      : tokenizer_(tokenizer), decoder_(std::move(decoder)), stops_(std::move(stops)) {}

  // Decodes the newest token in `choice.tokens`, and appends its text to `choice.text`.
  void push(const CompletionRequest& request, Choice& choice);
  // Flushes the text that was held back, such as a partial stop string.
  void finish(const CompletionRequest& request, Choice& choice);

  bool stopped() const { return ended_ || stops_.stopped(); }
  // Code points decoded so far, including those that are held back.
  int64_t characters() const { return characters_; }

 private:
  // Appends text that has passed the stop matcher, and ends the choice after its single allowed tool call.
  void add_answer(const CompletionRequest& request, Choice& choice, std::string_view text);

  const text::Tokenizer& tokenizer_;
  text::IncrementalDecoder decoder_;
  text::StopMatcher stops_;
  // Set if the choice has ended in a way that `stops_` does not see: after its one allowed tool call, or at a
  // stop string inside the reasoning.
  bool ended_ = false;
  int64_t characters_ = 0;
};

}  // namespace infer_dist::frontend
