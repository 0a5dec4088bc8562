#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontend/completion/completion.h"

// What a choice shows of its tokens: the echo, log-probabilities and ids.

namespace infer_dist {

// The prompt as `echo` shows it. All empty without `echo`.
struct EchoedPrompt {
  std::span<const int32_t> tokens;
  std::string text;
  std::vector<int64_t> text_offsets;  // one for each token
  int64_t characters = 0;
};

EchoedPrompt echo_prompt(const CompletionRequest& request, const Tokenizer* tokenizer);

// The echoed tokens, and then the choice's from `first` on.
struct ShownTokens {
  const EchoedPrompt& echo;
  const Choice& choice;
  size_t first = 0;
  int64_t characters_before = echo.characters;  // the choice's own text
};

// Writes the members that follow a choice's text or message, and closes it. An empty reason is null.
void append_choice_rest(std::string& json, const Completion& completion, const ShownTokens& shown,
                        std::string_view finish_reason, bool with_prompt_ids);

// Writes that member, if the request asks for it. As in vLLM, it is in each choice of a completion, and
// beside the choices of a chat.
void append_prompt_logprobs(std::string& json, const Completion& completion);

void append_token_ids(std::string& json, std::span<const int32_t> tokens);

}  // namespace infer_dist
