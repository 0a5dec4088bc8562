#pragma once

#include <optional>
#include <string>

#include "text/chat/chat_template.h"

// Finds where the text of an answer begins, which is where scored choices must stand. A generation prompt may
// stop short of that place, or open a reasoning block instead.

namespace infer_dist::frontend {

// The edit that turns the end of a generation prompt into the start of an answer. It comes from rendering a
// sample question with and without a reply, so it works with any template's markers.
class AnswerOpening {
 public:
  // Probes the template with the variables, tools and documents of `chat`.
  AnswerOpening(const text::ChatTemplate& chat_template, const text::Chat& chat, int64_t now);

  // Throws RequestError if the prompt may end inside a reasoning block, and nothing shows how to close it.
  void apply(text::ChatPrompt& prompt) const;

 private:
  std::string generation_prompt_;  // the edit only applies to a prompt that ends with this
  size_t dropped_bytes_ = 0;
  std::string added_;
  std::optional<std::string> unclosed_;  // the text that may open a reasoning block, if there is no edit
};

}  // namespace infer_dist::frontend
