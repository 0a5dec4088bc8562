#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontend/completion/completion.h"

// Writes the token-level members of a choice as JSON: the echoed prompt, logprobs and token ids.

namespace infer_dist::frontend {

// The prompt as `echo` shows it. All members are empty if the request has no `echo`.
struct EchoedPrompt {
  std::span<const int32_t> tokens;
  std::string text;
  std::vector<int64_t> text_offsets;  // one per token, in code points
  int64_t characters = 0;
};

EchoedPrompt echo_prompt(const CompletionRequest& request, const text::Tokenizer* tokenizer);

// The tokens that one response or stream event shows: the echoed prompt, then the choice's from index `first`
// on.
struct ShownTokens {
  const EchoedPrompt& echo;
  const Choice& choice;
  size_t first = 0;
  int64_t characters_before = echo.characters;  // code points before the choice's own text
};

// Writes the members that follow a choice's `text` or `message`, and closes the object. An empty
// `finish_reason` is written as null.
void append_choice_rest(std::string& json, const Completion& completion, const ShownTokens& shown,
                        std::string_view finish_reason, bool with_prompt_ids);

// Writes the `prompt_logprobs` member if the request asks for it. As in vLLM, a completion has it in each
// choice, and a chat has it beside the choices.
void append_prompt_logprobs(std::string& json, const Completion& completion);

void append_token_ids(std::string& json, std::span<const int32_t> tokens);

}  // namespace infer_dist::frontend
