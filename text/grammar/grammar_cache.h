#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/grammar_source.h"
#include "text/grammar/mask_builder.h"

// The engine-side cache of compiled grammars, their automaton states and their token masks.

namespace infer_dist::text {

using SharedMask = std::shared_ptr<const TokenMask>;

// What all sequences with the same grammar and stop tokens share.
struct CachedGrammar {
  GrammarSource::Settings settings;
  std::vector<int32_t> stop_tokens;
  Automaton automaton;
  std::list<Automaton::State> cursors;  // the state of each running sequence; eviction renumbers them

  // Masks are computed on first use, and null until then.
  std::vector<SharedMask> masks;  // indexed by state
  SharedMask first_mask;

  int64_t counted_bytes = 0;
};

// When the cache exceeds `max_bytes`, it evicts the grammars that no sequence uses. If it is then still over
// half full, it also evicts the remaining grammars' masks, except each `first_mask`, and all states that no
// sequence is in.
class GrammarCache {
 public:
  GrammarCache(const Tokenizer& tokenizer, int32_t vocabulary_size, int64_t max_bytes);

  const TokenTexts& texts() const { return texts_; }
  MaskBuilder& mask_builder() { return mask_builder_; }

  // Finds or compiles a grammar. Until the caller adds a state to its `cursors`, the next call of `account`
  // may evict it.
  CachedGrammar& find(std::string_view packed, std::span<const int32_t> stop_tokens);
  // Deduplicates a mask: equal masks become one object, even across grammars.
  SharedMask share(TokenMask mask);
  // Updates the memory count after `grammar` may have grown, and evicts if the cache is over its limit.
  void account(CachedGrammar& grammar);
  // An estimate of the memory that it holds, without the tables that depend only on the tokenizer.
  int64_t bytes() const;

 private:
  using Key = std::pair<std::string, std::vector<int32_t>>;

  static int64_t key_bytes(const Key& key);
  void recount(CachedGrammar& grammar);
  void drop_unused();

  TokenTexts texts_;
  MaskBuilder mask_builder_;
  int64_t max_bytes_;
  int64_t limit_;  // raised above `max_bytes_` while the grammars in use need over half of that
  std::map<Key, CachedGrammar> grammars_;
  std::unordered_multimap<size_t, SharedMask> masks_;  // by hash
  int64_t grammar_bytes_ = 0;
};

}  // namespace infer_dist::text
