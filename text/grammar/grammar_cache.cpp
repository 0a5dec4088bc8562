#include "text/grammar/grammar_cache.h"

#include <algorithm>
#include <utility>

namespace infer_dist::text {

GrammarCache::GrammarCache(const Tokenizer& tokenizer, int32_t vocabulary_size, int64_t max_bytes)
    : texts_(tokenizer, vocabulary_size), mask_builder_(texts_), max_bytes_(max_bytes), limit_(max_bytes) {}

CachedGrammar& GrammarCache::find(std::string_view packed, std::span<const int32_t> stop_tokens) {
  Key key(packed, std::vector(stop_tokens.begin(), stop_tokens.end()));
  if (const auto found = grammars_.find(key); found != grammars_.end()) return found->second;
  const GrammarSource source = GrammarSource::unpack(packed);
  CachedGrammar grammar{source.settings, key.second, Automaton(source.compile(texts_.alphabet()))};
  grammar_bytes_ += key_bytes(key);
  return grammars_.emplace(std::move(key), std::move(grammar)).first->second;
}

SharedMask GrammarCache::share(TokenMask mask) {
  const std::string_view bytes(reinterpret_cast<const char*>(mask.data()), mask.size() * sizeof(mask[0]));
  const size_t hash = std::hash<std::string_view>()(bytes);
  for (auto [known, end] = masks_.equal_range(hash); known != end; ++known) {
    if (*known->second == mask) return known->second;
  }
  return masks_.emplace(hash, std::make_shared<const TokenMask>(std::move(mask)))->second;
}

int64_t GrammarCache::bytes() const {
  return grammar_bytes_ + std::ssize(masks_) * (128 + texts_.size() / 8);
}

int64_t GrammarCache::key_bytes(const Key& key) {
  return static_cast<int64_t>(sizeof(CachedGrammar) + key.first.size() +
                              2 * sizeof(int32_t) * key.second.size());
}

void GrammarCache::recount(CachedGrammar& grammar) {
  const int64_t now =
      grammar.automaton.bytes() + static_cast<int64_t>(grammar.masks.size() * sizeof(SharedMask));
  grammar_bytes_ += now - std::exchange(grammar.counted_bytes, now);
}

void GrammarCache::drop_unused() {
  std::erase_if(grammars_, [&](const auto& entry) {
    if (entry.second.cursors.empty()) grammar_bytes_ -= key_bytes(entry.first) + entry.second.counted_bytes;
    return entry.second.cursors.empty();
  });
  std::erase_if(masks_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

void GrammarCache::account(CachedGrammar& grammar) {
  recount(grammar);
  if (bytes() <= limit_) return;
  drop_unused();
  limit_ = max_bytes_;
  if (bytes() <= max_bytes_ / 2) return;
  for (auto& [key, running] : grammars_) {
    running.automaton.keep_only(running.cursors);
    running.masks = std::vector<SharedMask>();
    recount(running);
  }
  drop_unused();
  limit_ = std::max(max_bytes_, 2 * bytes());
}

}  // namespace infer_dist::text
