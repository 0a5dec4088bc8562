#include "frontend/completion_body.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "frontend/chat_reply.h"
#include "frontend/json_text.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist {
namespace {

// The prompt as `echo` shows it. All empty without `echo`.
struct EchoedPrompt {
  std::span<const int32_t> tokens;
  std::string text;
  std::vector<int64_t> text_offsets;  // one for each token
  int64_t characters = 0;
};

// Where each token begins in `text`. Decoding need not give the text back: the tokenizer may have added
// special tokens or a leading space, or normalised some characters.
std::vector<int64_t> locate_tokens(const Tokenizer& tokenizer, std::span<const int32_t> tokens,
                                   std::string_view text) {
  std::vector<int64_t> offsets;
  IncrementalDecoder decoder(tokenizer, {}, false);
  int64_t offset = 0;
  for (const int32_t token : tokens) {
    offsets.push_back(offset);
    const std::string decoded = decoder.push(token);
    std::string_view piece = decoded;
    if (piece.starts_with(' ') && !text.starts_with(piece) && text.starts_with(piece.substr(1))) {
      piece.remove_prefix(1);
    }
    if (tokenizer.is_special(token) && !text.starts_with(piece)) continue;
    for (int64_t left = count_characters(piece); left > 0 && !text.empty(); --left, ++offset) {
      text.remove_prefix(first_character_length(text));
    }
  }
  return offsets;
}

EchoedPrompt echo_prompt(const CompletionRequest& request, const Tokenizer* tokenizer) {
  if (!request.echo) return {};
  EchoedPrompt echo{.tokens = request.prompt, .text = request.prompt_text};
  echo.text_offsets.resize(request.prompt.size());
  if (tokenizer == nullptr || request.chat) return echo;
  if (echo.text.empty()) {
    // The decoder is not finished: a last, incomplete character belongs to the output.
    IncrementalDecoder decoder(*tokenizer, {}, request.skip_special_tokens);
    for (const int32_t token : request.prompt) echo.text += decoder.push(token);
  }
  if (request.logprobs) echo.text_offsets = locate_tokens(*tokenizer, request.prompt, echo.text);
  echo.characters = count_characters(echo.text);
  return echo;
}

// Parts of characters are spelled as OpenAI does, since U+FFFD would make them all the same key.
std::string token_name(const Tokenizer* tokenizer, int32_t token) {
  std::string bytes = tokenizer == nullptr ? std::string() : tokenizer->token_bytes(token);
  if (bytes.empty()) return "token_id:" + std::to_string(token);
  if (is_valid_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

// JSON has no infinity; -9999 is what OpenAI and vLLM write for an impossible token.
void append_logprob(std::string& json, float logprob) {
  append_json_float(json, std::isfinite(logprob) ? logprob : -9999.0F);
}

// The most likely tokens, and then the chosen one if it is not among them. `names` is scratch space.
void append_alternatives(std::string& json, const Tokenizer* tokenizer, const ScoredToken& score,
                         std::vector<std::string>& names) {
  names.clear();
  const auto append_entry = [&](int32_t token, float logprob) {
    std::string name = token_name(tokenizer, token);
    if (std::ranges::find(names, name) != names.end()) return;
    json += names.empty() ? '{' : ',';
    append_json_string(json, name);
    json += ':';
    append_logprob(json, logprob);
    names.push_back(std::move(name));
  };
  for (const TokenLogprob& entry : score.top) append_entry(entry.token, entry.logprob);
  append_entry(score.token, score.logprob);
  json += '}';
}

// The tokens of a choice's `logprobs`: the echoed ones, of which the last are scored, and then the generated.
struct ListedTokens {
  const EchoedPrompt& echo;
  const std::vector<ScoredToken>& prompt_scores;
  const Choice& choice;

  size_t size() const { return echo.tokens.size() + choice.tokens.size(); }
  int32_t token(size_t at) const {
    return at < echo.tokens.size() ? echo.tokens[at] : choice.tokens[at - echo.tokens.size()];
  }
  // Null for a token that was not scored.
  const ScoredToken* score(size_t at) const {
    if (at >= echo.tokens.size()) return &choice.scores[at - echo.tokens.size()];
    const size_t unscored = echo.tokens.size() - prompt_scores.size();
    return at < unscored ? nullptr : &prompt_scores[at - unscored];
  }
};

void append_logprobs(std::string& json, const Completion& completion, const ListedTokens& listed) {
  const EchoedPrompt& echo = listed.echo;
  const Choice& choice = listed.choice;
  const size_t echoed = echo.tokens.size();
  const size_t count = listed.size();
  const auto append_scores = [&](const auto& append_score) {
    append_json_list(json, count, [&](size_t at) {
      if (const ScoredToken* score = listed.score(at)) return append_score(*score);
      json += "null";
    });
  };

  json += R"({"tokens":)";
  append_json_list(json, count, [&](size_t at) {
    append_json_string(json, token_name(completion.tokenizer(), listed.token(at)));
  });
  json += R"(,"token_logprobs":)";
  append_scores([&](const ScoredToken& score) { append_logprob(json, score.logprob); });
  json += R"(,"top_logprobs":)";
  std::vector<std::string> names;
  append_scores(
      [&](const ScoredToken& score) { append_alternatives(json, completion.tokenizer(), score, names); });
  json += R"(,"text_offset":)";
  // The tokens of a stop string lie past the end of the text.
  const int64_t length = count_characters(choice.text);
  append_json_list(json, count, [&](size_t at) {
    append_json_integer(json, at < echoed
                                  ? echo.text_offsets[at]
                                  : echo.characters + std::min(choice.text_offsets[at - echoed], length));
  });
  json += '}';
}

// Leaves the object open. A token that was not scored has no `logprob`.
void begin_chat_token(std::string& json, const Tokenizer& tokenizer, int32_t token,
                      std::optional<float> logprob) {
  json += R"({"token":)";
  append_json_string(json, token_name(&tokenizer, token));
  json += R"(,"bytes":)";
  const std::string bytes = tokenizer.token_bytes(token);
  append_json_list(json, bytes.size(), [&](size_t at) { append_json_integer(json, bytes[at] & 0xff); });
  json += R"(,"logprob":)";
  if (logprob) return append_logprob(json, *logprob);
  json += "null";
}

void append_chat_logprobs(std::string& json, const Completion& completion, const ListedTokens& listed) {
  const Tokenizer& tokenizer = *completion.tokenizer();
  json += R"({"content":)";
  append_json_list(json, listed.size(), [&](size_t at) {
    const ScoredToken* score = listed.score(at);
    begin_chat_token(json, tokenizer, listed.token(at),
                     score != nullptr ? std::optional(score->logprob) : std::nullopt);
    json += R"(,"top_logprobs":)";
    append_json_list(json, score != nullptr ? score->top.size() : 0, [&](size_t rank) {
      begin_chat_token(json, tokenizer, score->top[rank].token, score->top[rank].logprob);
      json += '}';
    });
    json += '}';
  });
  json += '}';
}

void append_token_ids(std::string& json, std::span<const int32_t> tokens) {
  append_json_list(json, tokens.size(), [&](size_t at) { append_json_integer(json, tokens[at]); });
}

// Returns its finish reason.
std::string_view append_choice(std::string& json, const BodyHeader& header, const Completion& completion,
                               const EchoedPrompt& echo, size_t index) {
  const CompletionRequest& request = completion.request();
  const Choice& choice = completion.choices()[index];
  std::string_view finish_reason = choice.finish_reason;
  json += fmt::format(R"({{"index":{},"{}":)", index, request.chat ? "message" : "text");
  if (request.chat) {
    finish_reason = append_chat_reply(json, completion, index, header.id);
  } else {
    append_json_string(json, echo.text + choice.text);
  }
  json += R"(,"logprobs":)";
  if (request.logprobs) {
    (request.chat ? append_chat_logprobs : append_logprobs)(json, completion,
                                                            {echo, completion.prompt_scores(), choice});
  } else {
    json += "null";
  }
  json += R"(,"finish_reason":)";
  append_json_string(json, finish_reason);
  if (request.return_token_ids) {
    json += R"(,"token_ids":)";
    append_token_ids(json, choice.tokens);
    json += R"(,"prompt_token_ids":)";
    append_token_ids(json, request.prompt);
  }
  json += '}';
  return finish_reason;
}

}  // namespace

std::vector<std::string_view> append_completion_body(std::string& json, const BodyHeader& header,
                                                     const Completion& completion) {
  const CompletionRequest& request = completion.request();
  const EchoedPrompt echo = echo_prompt(request, completion.tokenizer());
  json += R"({"id":)";
  append_json_string(json, header.id);
  json += fmt::format(R"(,"object":"{}","created":{},"model":)",
                      request.chat ? "chat.completion" : "text_completion", header.created);
  append_json_string(json, header.model);
  json += R"(,"choices":)";
  std::vector<std::string_view> finish_reasons;
  append_json_list(json, completion.choices().size(), [&](size_t index) {
    finish_reasons.push_back(append_choice(json, header, completion, echo, index));
  });
  const int64_t prompt_tokens = std::ssize(request.prompt);
  json += fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{}}})",
                      prompt_tokens, completion.completion_tokens(),
                      prompt_tokens + completion.completion_tokens());
  if (request.truncated_prompt_tokens > 0) {
    json += fmt::format(R"(,"truncated_prompt_tokens":{})", request.truncated_prompt_tokens);
  }
  json += '}';
  return finish_reasons;
}

}  // namespace infer_dist
