#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/grammar/token_texts.h"
#include "text/grammar/token_trie.h"

namespace infer_dist {

// Finds the tokens that can follow a state. Inside a JSON string nearly all can, so those that stay inside it
// are known beforehand, and only the few with a quote or a backslash are tried.
class MaskBuilder {
 public:
  // `texts` must outlive it.
  explicit MaskBuilder(const TokenTexts& texts);

  TokenMask after(Automaton& automaton, Automaton::State state) const;
  // By TokenTexts::as_first.
  TokenMask as_first(Automaton& automaton, Automaton::State state);
  TokenMask every_token() const;

 private:
  const TokenTexts& texts_;
  TokenTrie all_;
  TokenTrie breaking_;  // those that end a string, or begin an escape in it
  // Those that stay in a string and begin at most `characters`, for each count that some token has, and 0.
  struct Plain {
    int64_t characters = 0;
    TokenMask tokens;
  };
  std::vector<Plain> plain_;
  std::optional<TokenTrie> first_;  // made when it is needed
};

}  // namespace infer_dist
