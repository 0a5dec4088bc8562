#include "python/runtime/output_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "frontend/completion/choice_tokens.h"
#include "frontend/completion/completion_body.h"
#include "frontend/protocol/json_text.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::python {
namespace {

// Writes [token, logprob, rank, text]. A rank of 0 is unknown.
void append_logprob_entry(std::string& json, TokenLogprob entry, int64_t rank,
                          const text::Tokenizer* tokenizer) {
  json += fmt::format("[{},", entry.token);
  if (std::isfinite(entry.logprob)) {
    frontend::append_json_float(json, entry.logprob);
  } else {
    json += "-Infinity";  // which Python reads
  }
  json += rank > 0 ? fmt::format(",{},", rank) : ",null,";
  if (tokenizer != nullptr) {
    frontend::append_json_string(json, tokenizer->token_bytes(entry.token));
  } else {
    json += "null";
  }
  json += ']';
}

// Writes the entries of the token itself, and of the others among the `count` likeliest.
void append_position(std::string& json, const engine::ScoredToken& score, size_t count,
                     const text::Tokenizer* tokenizer) {
  const std::span top = std::span(score.top).first(std::min(count, score.top.size()));
  const auto own = std::ranges::find(top, score.token, &TokenLogprob::token);
  json += '[';
  append_logprob_entry(json, {score.token, score.logprob},
                       own == top.end() ? score.rank : own - top.begin() + 1, tokenizer);
  for (auto other = top.begin(); other != top.end(); ++other) {
    if (other != own) append_logprob_entry(json += ',', *other, other - top.begin() + 1, tokenizer);
  }
  json += ']';
}

void append_sample(std::string& json, const frontend::Completion& completion,
                   const frontend::Choice& choice) {
  const frontend::CompletionRequest& request = completion.request();
  frontend::append_json_string(json += R"({"text":)", choice.text);
  frontend::append_token_ids(json += R"(,"token_ids":)", choice.tokens);
  frontend::append_json_string(json += R"(,"finish_reason":)", choice.finish_reason);
  if (choice.stop_string)
    frontend::append_json_string(json += R"(,"stop":)", request.stop[*choice.stop_string]);
  if (request.logprobs) {
    frontend::append_json_list(json += R"(,"logprobs":)", choice.scores.size(), [&](size_t at) {
      append_position(json, choice.scores[at], *request.logprobs, completion.tokenizer());
    });
  }
  json += '}';
}

}  // namespace

std::string output_json(const frontend::Completion& completion) {
  std::string json;
  if (completion.error()) {
    frontend::append_json_string(json += R"({"error":)", completion.error()->what());
    return json + '}';
  }
  const frontend::CompletionRequest& request = completion.request();
  if (request.scoring) {
    frontend::append_completion_body(json, {}, {&completion, 1});
    return json;
  }

  json = fmt::format(R"({{"cached_tokens":{})", completion.cached_tokens());
  frontend::append_token_ids(json += R"(,"prompt_token_ids":)", request.prompt);
  if (request.chat)
    frontend::append_json_string(json += R"(,"prompt":)",
                                 completion.tokenizer()->decode(request.prompt, false));
  if (request.prompt_logprobs) {
    const std::vector<engine::ScoredToken>& scores = completion.prompt_scores();
    const size_t unscored = request.prompt.size() - scores.size();
    frontend::append_json_list(json += R"(,"prompt_logprobs":)", request.prompt.size(), [&](size_t at) {
      if (at >= unscored)
        return append_position(json, scores[at - unscored], *request.prompt_logprobs, completion.tokenizer());
      json += "null";
    });
  }
  frontend::append_json_list(json += R"(,"choices":)", completion.choices().size(),
                             [&](size_t at) { append_sample(json, completion, completion.choices()[at]); });
  return json + '}';
}

}  // namespace infer_dist::python
