#include "text/grammar/grammar_checker.h"

#include <algorithm>

namespace infer_dist {

std::shared_ptr<const std::string> GrammarChecker::check(const GrammarSource& source,
                                                         std::span<const int32_t> stop_tokens) {
  constexpr size_t most_recent = 32;
  const std::scoped_lock lock(mutex_);
  if (!texts_) texts_.emplace(tokenizer_, vocabulary_size_);
  check_tokens(source.settings, stop_tokens);
  auto packed = std::make_shared<const std::string>(source.pack());
  if (const auto found = recent_.find(*packed); found != recent_.end()) return found->second;
  source.compile(texts_->alphabet());
  if (recent_.size() == most_recent) recent_.clear();
  return recent_[*packed] = packed;
}

void GrammarChecker::check_tokens(const GrammarSource::Settings& settings,
                                  std::span<const int32_t> stop_tokens) const {
  if (std::max(settings.open_token, settings.close_token) >= vocabulary_size_) {
    throw GrammarError(GrammarError::Kind::unsupported,
                       "the markers of reasoning are outside the model's vocabulary");
  }
  if (stop_tokens.empty()) {
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it needs a token to stop at: leave out ignore_eos, or give stop_token_ids");
  }
  // A stop token is allowed only at the end. Any longer text can be written in other tokens.
  for (const int32_t token : stop_tokens) {
    if ((*texts_)[token].size() != 1 && token != settings.close_token) continue;
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it may need token {} before its end, so that cannot be a stop token", token);
  }
}

}  // namespace infer_dist
