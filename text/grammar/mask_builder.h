#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/grammar/token_texts.h"
#include "text/grammar/token_trie.h"

namespace infer_dist::text {

// Computes the mask of the tokens that an automaton state allows, by walking a trie of the vocabulary. Inside
// a JSON string nearly all tokens are allowed, so a fast path takes those from a precomputed mask, and walks
// only the few with a quote or a backslash.
class MaskBuilder {
 public:
  // `texts` must outlive it.
  explicit MaskBuilder(const TokenTexts& texts);

  TokenMask after(Automaton& automaton, Automaton::State state) const;
  // Like `after`, for an output's first token, whose leading space the decoder may strip.
  TokenMask as_first(Automaton& automaton, Automaton::State state);
  TokenMask every_token() const;

  // For UniquenessTracker.
  const TokenTrie& all_tokens() const { return all_; }
  // The tokens with a comma. With `after_mark`, only those in which a quote or an opening bracket precedes
  // one.
  const TokenTrie& comma_tokens(bool after_mark);

 private:
  const TokenTexts& texts_;
  TokenTrie all_;
  TokenTrie breaking_;  // the tokens that end a JSON string, or begin an escape in it
  // The tokens that stay inside a string and add at most `characters` to it. There is an entry for 0 and for
  // each length that some token has, in rising order.
  struct Plain {
    int64_t characters = 0;
    TokenMask tokens;
  };
  std::vector<Plain> plain_;
  std::optional<TokenTrie> first_;                       // for `as_first`; built on first use
  std::optional<TokenTrie> commas_, commas_after_mark_;  // likewise
};

}  // namespace infer_dist::text
