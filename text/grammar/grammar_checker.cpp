#include "text/grammar/grammar_checker.h"

#include <algorithm>

#include "core/base/format.h"

namespace infer_dist::text {

CheckedGrammar GrammarChecker::check(const GrammarSource& source, std::span<const int32_t> stop_tokens) {
  constexpr size_t max_recent = 32;
  const std::scoped_lock lock(mutex_);
  if (!texts_) texts_.emplace(tokenizer_, vocabulary_size_);
  const auto packed = std::make_shared<const std::string>(source.pack());
  auto found = recent_.find(*packed);
  if (found == recent_.end()) {
    const Grammar grammar = source.compile(texts_->alphabet());
    if (recent_.size() == max_recent) recent_.clear();
    found = recent_.emplace(*packed, CheckedGrammar{packed, grammar.bytes(), grammar.marker_tokens}).first;
  }
  check_tokens(found->second.marker_tokens, stop_tokens);
  return found->second;
}

void GrammarChecker::check_tokens(std::span<const int32_t> markers,
                                  std::span<const int32_t> stop_tokens) const {
  for (const int32_t token : markers) {
    if (token < vocabulary_size_) continue;
    throw GrammarError(GrammarError::Kind::unsupported, "the marker {} is outside the model's vocabulary",
                       quote(tokenizer_.token_bytes(token)));
  }
  if (stop_tokens.empty()) {
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it needs a token to stop at: leave out ignore_eos, or give stop_token_ids");
  }
  // Stop tokens are masked until the text is complete. So a stop token must not be a marker or a single-byte
  // token, which the grammar may need before its end. A longer token may be one, since its text can also be
  // spelled with other tokens.
  for (const int32_t token : stop_tokens) {
    if ((*texts_)[token].size() != 1 && std::ranges::count(markers, token) == 0) continue;
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it may need token {} before its end, so that cannot be a stop token", token);
  }
}

}  // namespace infer_dist::text
