#include "frontend/completion/choice_tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/protocol/json_text.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

// Returns the offset of each token in `text`, in code points. The tokens need not decode to exactly `text`:
// the tokenizer may have added special tokens or a leading space, or normalised some characters.
std::vector<int64_t> locate_tokens(const text::Tokenizer& tokenizer, std::span<const int32_t> tokens,
                                   std::string_view text) {
  std::vector<int64_t> offsets;
  text::IncrementalDecoder decoder(tokenizer, {}, false);
  int64_t offset = 0;
  for (const int32_t token : tokens) {
    offsets.push_back(offset);
    const std::string decoded = decoder.push(token);
    std::string_view piece = decoded;
    if (piece.starts_with(' ') && !text.starts_with(piece) && text.starts_with(piece.substr(1))) {
      piece.remove_prefix(1);
    }
    if (tokenizer.is_special(token) && !text.starts_with(piece)) continue;
    for (int64_t left = text::count_characters(piece); left > 0 && !text.empty(); --left, ++offset) {
      text.remove_prefix(text::first_character_length(text));
    }
  }
  return offsets;
}

// A token's text in logprobs. Partial UTF-8 is written as "bytes:\xe2", as OpenAI does, since U+FFFD would
// give all such tokens the same key.
std::string token_name(const text::Tokenizer* tokenizer, int32_t token) {
  std::string bytes = tokenizer == nullptr ? std::string() : tokenizer->token_bytes(token);
  if (bytes.empty()) return "token_id:" + std::to_string(token);
  if (text::is_valid_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

// JSON has no infinity; -9999 is what OpenAI and vLLM write for an impossible token.
void append_logprob(std::string& json, float logprob) {
  append_json_float(json, std::isfinite(logprob) ? logprob : -9999.0F);
}

// The engine returns as many alternatives as the larger of `logprobs` and `prompt_logprobs` asks for, so each
// list is cut to its own count.
std::span<const TokenLogprob> first_alternatives(const engine::ScoredToken& score, size_t count) {
  return std::span(score.top).first(std::min(count, score.top.size()));
}

// Writes one entry of `top_logprobs`: the most likely tokens, then the chosen one if it is not among them.
// Two tokens can have the same text, such as "A" and the byte 0x41. The chosen or else the likelier one keeps
// the text, and the other is named by its id. `names` is scratch space.
void append_alternatives(std::string& json, const Completion& completion, const engine::ScoredToken& score,
                         std::vector<std::string>& names) {
  names.assign(1, token_name(completion.tokenizer(), score.token));
  char separator = '{';
  const auto append_entry = [&](std::string_view name, float logprob) {
    json += std::exchange(separator, ',');
    append_json_string(json, name);
    json += ':';
    append_logprob(json, logprob);
  };
  const auto alternatives = first_alternatives(score, *completion.request().logprobs);
  for (const auto& [token, logprob] : alternatives) {
    if (token == score.token) {
      append_entry(names.front(), logprob);
      continue;
    }
    std::string name = token_name(completion.tokenizer(), token);
    if (std::ranges::count(names, name) > 0) name = token_name(nullptr, token);
    append_entry(names.emplace_back(std::move(name)), logprob);
  }
  if (std::ranges::count(alternatives, score.token, &TokenLogprob::token) == 0)
    append_entry(names.front(), score.logprob);
  json += '}';
}

// An entry of vLLM's `prompt_logprobs`: the prompt's token first, and then the likeliest others.
void append_ranked_tokens(std::string& json, const Completion& completion, const engine::ScoredToken& score) {
  char separator = '{';
  const auto append_entry = [&](int32_t token, float logprob, int64_t rank) {
    json += fmt::format(R"({}"{}":{{"logprob":)", std::exchange(separator, ','), token);
    append_logprob(json, logprob);
    json += fmt::format(R"(,"rank":{},"decoded_token":)", rank);
    append_json_string(json, token_name(completion.tokenizer(), token));
    json += '}';
  };
  const auto alternatives = first_alternatives(score, *completion.request().prompt_logprobs);
  // If the token is among the alternatives, take its rank from that list, so that ties break consistently.
  const auto own = std::ranges::find(alternatives, score.token, &TokenLogprob::token);
  append_entry(score.token, score.logprob,
               own == alternatives.end() ? score.rank : own - alternatives.begin() + 1);
  for (auto other = alternatives.begin(); other != alternatives.end(); ++other) {
    if (other != own) append_entry(other->token, other->logprob, other - alternatives.begin() + 1);
  }
  json += '}';
}

// Indexes the tokens of a choice's `logprobs` as one list: the echoed prompt, then the output.
// `prompt_scores` covers the last tokens of the prompt.
struct ListedTokens : ShownTokens {
  const std::vector<engine::ScoredToken>& prompt_scores;

  size_t size() const { return echo.tokens.size() + choice.tokens.size() - first; }
  size_t in_choice(size_t at) const { return first + at - echo.tokens.size(); }
  int32_t token(size_t at) const {
    return at < echo.tokens.size() ? echo.tokens[at] : choice.tokens[in_choice(at)];
  }
  // Null for a token that was not scored.
  const engine::ScoredToken* score(size_t at) const {
    if (at >= echo.tokens.size()) return &choice.scores[in_choice(at)];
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
      if (const engine::ScoredToken* score = listed.score(at)) return append_score(*score);
      json += "null";
    });
  };

  json += R"({"tokens":)";
  append_json_list(json, count, [&](size_t at) {
    append_json_string(json, token_name(completion.tokenizer(), listed.token(at)));
  });
  json += R"(,"token_logprobs":)";
  append_scores([&](const engine::ScoredToken& score) { append_logprob(json, score.logprob); });
  json += R"(,"top_logprobs":)";
  std::vector<std::string> names;
  append_scores(
      [&](const engine::ScoredToken& score) { append_alternatives(json, completion, score, names); });
  json += R"(,"text_offset":)";
  // The tokens of a stop string lie past the end of the text, so their offsets are clamped to it.
  const int64_t length = choice.finish_reason.empty() ? INT64_MAX : text::count_characters(choice.text);
  append_json_list(json, count, [&](size_t at) {
    append_json_integer(json, at < echoed ? echo.text_offsets[at]
                                          : listed.characters_before +
                                                std::min(choice.text_offsets[listed.in_choice(at)], length));
  });
  json += '}';
}

// Writes a token of a chat's logprobs, and leaves the object open. An unscored token gets a null `logprob`.
void begin_chat_token(std::string& json, const text::Tokenizer& tokenizer, int32_t token,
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
  const text::Tokenizer& tokenizer = *completion.tokenizer();
  json += R"({"content":)";
  append_json_list(json, listed.size(), [&](size_t at) {
    const engine::ScoredToken* score = listed.score(at);
    begin_chat_token(json, tokenizer, listed.token(at),
                     score != nullptr ? std::optional(score->logprob) : std::nullopt);
    json += R"(,"top_logprobs":)";
    const auto top = score != nullptr ? first_alternatives(*score, *completion.request().logprobs)
                                      : std::span<const TokenLogprob>();
    append_json_list(json, top.size(), [&](size_t rank) {
      begin_chat_token(json, tokenizer, top[rank].token, top[rank].logprob);
      json += '}';
    });
    json += '}';
  });
  json += '}';
}

}  // namespace

EchoedPrompt echo_prompt(const CompletionRequest& request, const text::Tokenizer* tokenizer) {
  if (!request.echo) return {};
  EchoedPrompt echo{.tokens = request.prompt, .text = request.prompt_text};
  echo.text_offsets.resize(request.prompt.size());
  if (tokenizer == nullptr || request.chat) return echo;
  if (echo.text.empty()) {
    // No decoder.finish() here: an incomplete last character belongs to the output, which may complete it.
    text::IncrementalDecoder decoder(*tokenizer, {}, request.skip_special_tokens);
    for (const int32_t token : request.prompt) echo.text += decoder.push(token);
  }
  if (request.logprobs) echo.text_offsets = locate_tokens(*tokenizer, request.prompt, echo.text);
  echo.characters = text::count_characters(echo.text);
  return echo;
}

void append_token_ids(std::string& json, std::span<const int32_t> tokens) {
  append_json_list(json, tokens.size(), [&](size_t at) { append_json_integer(json, tokens[at]); });
}

void append_prompt_logprobs(std::string& json, const Completion& completion) {
  const CompletionRequest& request = completion.request();
  if (!request.prompt_logprobs) return;
  const std::vector<engine::ScoredToken>& scores = completion.prompt_scores();
  const size_t unscored = request.prompt.size() - scores.size();
  json += R"(,"prompt_logprobs":)";
  append_json_list(json, request.prompt.size(), [&](size_t at) {
    if (at >= unscored) return append_ranked_tokens(json, completion, scores[at - unscored]);
    json += "null";
  });
}

void append_choice_rest(std::string& json, const Completion& completion, const ShownTokens& shown,
                        std::string_view finish_reason, bool with_prompt_ids) {
  const CompletionRequest& request = completion.request();
  json += R"(,"logprobs":)";
  if (request.logprobs) {
    (request.chat ? append_chat_logprobs : append_logprobs)(json, completion,
                                                            {shown, completion.prompt_scores()});
  } else {
    json += "null";
  }
  json += R"(,"finish_reason":)";
  json += finish_reason.empty() ? "null" : fmt::format(R"("{}")", finish_reason);
  if (request.scoring) completion.scorer().append_members(json, *request.scoring);
  if (request.return_token_ids) {
    json += R"(,"token_ids":)";
    append_token_ids(json, std::span(shown.choice.tokens).subspan(shown.first));
  }
  if (request.return_token_ids && with_prompt_ids) {
    json += R"(,"prompt_token_ids":)";
    append_token_ids(json, request.prompt);
  }
  if (with_prompt_ids && !request.chat) append_prompt_logprobs(json, completion);
  json += '}';
}

}  // namespace infer_dist::frontend
