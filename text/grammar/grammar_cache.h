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

namespace infer_dist {

using SharedMask = std::shared_ptr<const TokenMask>;

// What the sequences of one grammar and one set of stop tokens share.
struct CachedGrammar {
  GrammarSource::Settings settings;
  std::vector<int32_t> stop_tokens;
  Automaton automaton;
  std::list<Automaton::State> cursors;  // one for each running sequence; the cache may renumber them

  // These are null until they are needed.
  std::vector<SharedMask> masks;  // by state
  SharedMask first_mask;

  int64_t counted_bytes = 0;
};

// Compiled grammars, their states and their masks. When they exceed `max_bytes`, the grammars that no
// sequence uses are dropped; if that is not enough, so are the states in which no sequence stands.
class GrammarCache {
 public:
  GrammarCache(const Tokenizer& tokenizer, int32_t vocabulary_size, int64_t max_bytes);

  const TokenTexts& texts() const { return texts_; }
  MaskBuilder& mask_builder() { return mask_builder_; }

  // The result lives while it has a cursor, and until the next call of `account`.
  CachedGrammar& find(std::string_view packed, std::span<const int32_t> stop_tokens);
  // Equal masks become one object, also across grammars.
  SharedMask share(TokenMask mask);
  // After a grammar may have grown.
  void account(CachedGrammar& grammar);
  // About the memory that it holds, beyond what depends on the tokenizer alone.
  int64_t bytes() const;

 private:
  using Key = std::pair<std::string, std::vector<int32_t>>;

  static int64_t key_bytes(const Key& key);
  void recount(CachedGrammar& grammar);
  void drop_unused();

  TokenTexts texts_;
  MaskBuilder mask_builder_;
  int64_t max_bytes_;
  int64_t limit_;  // above `max_bytes_` while the running grammars need half of that by themselves
  std::map<Key, CachedGrammar> grammars_;
  std::unordered_multimap<size_t, SharedMask> masks_;  // by hash
  int64_t grammar_bytes_ = 0;
};

}  // namespace infer_dist
