#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/program/token_constraint.h"
#include "text/grammar/automaton.h"

namespace infer_dist::text {

// A trie of the tokens' bytes. When the automaton rejects a prefix, all tokens that share it are skipped at
// once.
class TokenTrie {
 public:
  using Entries = std::vector<std::pair<std::string, int32_t>>;  // each token's bytes and id

  explicit TokenTrie(Entries entries);

  // Sets the bits in `mask` of all tokens that can follow `state`.
  void allow(Automaton& automaton, Automaton::State state, TokenMask& mask) const;

  // Walks the trie depth first, and asks `visit(depth, byte)` what to do with the tokens that begin with each
  // prefix. Appends those that it collects to `found`.
  enum class Verdict { descend, skip, collect };
  template <typename Visit>
  void collect(const Visit& visit, std::vector<int32_t>& found) const {
    for (size_t at = 1; at + 1 < nodes_.size();) {
      const Node& node = nodes_[at];
      const Verdict verdict = visit(node.depth, node.byte);
      at = verdict == Verdict::descend ? at + 1 : node.after_subtree;
      if (verdict == Verdict::collect)
        found.insert(found.end(), tokens_.begin() + node.first_token,
                     tokens_.begin() + nodes_[at].first_token);
    }
  }

 private:
  // Nodes are stored in depth-first order, beginning with the root. A sentinel at the end bounds the last
  // node's tokens.
  struct Node {
    uint8_t byte = 0;
    int32_t depth = 0;
    int32_t after_subtree = 0;
    int32_t first_token = 0;  // index into `tokens_` of the tokens that end at this node
  };

  std::vector<Node> nodes_;
  std::vector<int32_t> tokens_;
  int32_t depth_ = 0;
};

}  // namespace infer_dist::text
