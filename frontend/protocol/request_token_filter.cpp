#include "frontend/protocol/request_token_filter.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_prompt.h"

namespace infer_dist::frontend {
namespace {

// A word tokenises differently after a space than at the start of a text, so both variants are banned.
engine::TokenSequences tokenize_bad_words(const Field& field, const text::Tokenizer* tokenizer,
                                          engine::GeneratorLimits limits) {
  if (!field.value().is_array() || std::ssize(field.value()) > max_bad_words)
    field.refuse(fmt::format("a list of at most {} strings", max_bad_words));
  if (!field.value().empty() && tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so bad_words is not supported; see allowed_token_ids");
  }
  engine::TokenSequences sequences;
  for (const nlohmann::json& item : field.value()) {
    const Field entry(&item, "each of bad_words");
    const std::string& given = entry.string();
    if (given.empty() || std::ssize(given) > max_bad_word_bytes)
      entry.refuse(fmt::format("1 to {} bytes long", max_bad_word_bytes));
    const size_t start = given.find_first_not_of(' ');
    const std::string word = start == std::string::npos ? given : given.substr(start);
    for (const std::string& spelling : {word, ' ' + word})
      sequences.push_back(encode_prompt(spelling, false, tokenizer, limits));
  }
  return sequences;
}

TokenMask read_allowed_tokens(const Field& field, engine::GeneratorLimits limits) {
  TokenMask mask((limits.vocabulary_size + 31) / 32, field ? 0 : ~0U);
  if (!field) return mask;
  if (!field.value().is_array() || field.value().empty()) field.refuse("a list of one or more token ids");
  for (const int32_t token : read_token_ids(field.value(), "a token id in allowed_token_ids", limits))
    allow_token(mask, token);
  return mask;
}

}  // namespace

void read_token_filter(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, CompletionRequest& request) {
  const Field bad_words = Field::of(body, "bad_words");
  engine::TokenSequences banned =
      bad_words ? tokenize_bad_words(bad_words, context.tokenizer, limits) : engine::TokenSequences();
  std::vector<int32_t> banned_alone = context.defaults.suppress_tokens;
  for (const std::vector<int32_t>& tokens : banned) {
    if (tokens.size() == 1) banned_alone.push_back(tokens.front());
  }
  std::erase_if(banned, [](const std::vector<int32_t>& tokens) { return tokens.size() < 2; });
  if (!banned.empty())
    request.banned_sequences = std::make_shared<const engine::TokenSequences>(std::move(banned));

  const Field allowed = Field::of(body, "allowed_token_ids");
  if (!allowed && banned_alone.empty()) return;
  TokenMask mask = read_allowed_tokens(allowed, limits);
  for (const int32_t token : banned_alone) {
    if (token < limits.vocabulary_size) forbid_token(mask, token);
  }
  if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
    throw RequestError(error_codes::invalid_request,
                       "all of allowed_token_ids are banned, by bad_words or the model's suppress_tokens");
  }
  request.allowed_tokens = std::make_shared<const TokenMask>(std::move(mask));
}

}  // namespace infer_dist::frontend
