#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/program/token_constraint.h"
#include "text/grammar/automaton.h"

namespace infer_dist {

// Tokens by their bytes, so that a beginning which a state rejects rules out all that share it.
class TokenTrie {
 public:
  using Entries = std::vector<std::pair<std::string, int32_t>>;  // bytes and token

  explicit TokenTrie(Entries entries);

  // Adds the tokens that can follow the state.
  void allow(Automaton& automaton, Automaton::State state, TokenMask& mask) const;

 private:
  // In depth-first order, after the root. One more at the end closes the last one's tokens.
  struct Node {
    uint8_t byte = 0;
    int32_t depth = 0;
    int32_t after_subtree = 0;
    int32_t first_token = 0;  // in `tokens_`
  };

  std::vector<Node> nodes_;
  std::vector<int32_t> tokens_;
  int32_t depth_ = 0;
};

}  // namespace infer_dist
