#pragma once

#include <memory>
#include <string>
#include <utility>

#include "frontend/completion/choice.h"
#include "frontend/protocol/request.h"
#include "text/stop_matcher.h"
#include "text/tokenizer/incremental_decoder.h"

namespace infer_dist {

// Turns the tokens of one running choice into its text, and finds where the text ends it: at a stop string in
// the answer, or after the one tool call that the request allows.
class ChoiceDecoder {
 public:
  ChoiceDecoder(const Tokenizer& tokenizer, IncrementalDecoder decoder, StopMatcher stops)
      : tokenizer_(tokenizer), decoder_(std::move(decoder)), stops_(std::move(stops)) {}

  // Decodes the choice's last token.
  void push(const CompletionRequest& request, Choice& choice);
  // Adds the text that was held back.
  void finish(const CompletionRequest& request, Choice& choice);

  bool stopped() const { return ended_ || stops_.stopped(); }
  // Decoded so far, with those that are held back.
  int64_t characters() const { return characters_; }

 private:
  // Adds text that has passed the stop strings.
  void add_answer(const CompletionRequest& request, Choice& choice, std::string_view text);

  const Tokenizer& tokenizer_;
  IncrementalDecoder decoder_;
  StopMatcher stops_;
  bool ended_ = false;  // by something that `stops_` does not see
  int64_t characters_ = 0;
};

}  // namespace infer_dist
