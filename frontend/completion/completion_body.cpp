#include "frontend/completion/completion_body.h"

#include <fmt/core.h>

#include "frontend/chat/chat_reply.h"
#include "frontend/completion/choice_tokens.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {

uint64_t call_seed(const BodyHeader& header, size_t choice) { return stable_hash(header.id, choice); }

void begin_body(std::string& json, const BodyHeader& header, std::string_view object) {
  json += R"({"id":)";
  append_json_string(json, header.id);
  json += fmt::format(R"(,"object":"{}","created":{},"model":)", object, header.created);
  append_json_string(json, header.model);
  json += R"(,"choices":)";
}

void end_body(std::string& json, std::span<const Completion> completions) {
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  int64_t truncated = 0;
  for (const Completion& completion : completions) {
    prompt_tokens += std::ssize(completion.request().prompt);
    completion_tokens += completion.completion_tokens();
    truncated += completion.request().truncated_prompt_tokens;
  }
  json += fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{}}})",
                      prompt_tokens, completion_tokens, prompt_tokens + completion_tokens);
  if (truncated > 0) json += fmt::format(R"(,"truncated_prompt_tokens":{})", truncated);
  json += '}';
}

std::vector<std::string_view> append_completion_body(std::string& json, const BodyHeader& header,
                                                     std::span<const Completion> completions) {
  const bool chat = completions.front().request().chat.has_value();
  begin_body(json, header, chat ? "chat.completion" : "text_completion");
  std::vector<std::string_view> finish_reasons;
  for (const Completion& completion : completions) {
    const EchoedPrompt echo = echo_prompt(completion.request(), completion.tokenizer());
    for (size_t index = 0; index < completion.choices().size(); ++index) {
      const Choice& choice = completion.choices()[index];
      json += fmt::format(R"({}{{"index":{},"{}":)", finish_reasons.empty() ? '[' : ',',
                          finish_reasons.size(), chat ? "message" : "text");
      std::string_view& reason = finish_reasons.emplace_back(choice.finish_reason);
      if (chat) {
        reason = append_chat_reply(json, completion, index, call_seed(header, index));
      } else {
        append_json_string(json, echo.text + choice.text);
      }
      append_choice_rest(json, completion, {echo, choice}, reason, true);
    }
  }
  json += ']';
  if (chat) append_prompt_logprobs(json, completions.front());
  end_body(json, completions);
  return finish_reasons;
}

}  // namespace infer_dist::frontend
