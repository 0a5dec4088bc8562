#include "text/grammar/token_trie.h"

#include <algorithm>

namespace infer_dist::text {

TokenTrie::TokenTrie(Entries entries) : nodes_(1) {
  std::ranges::sort(entries);
  std::vector<int32_t> path;  // the nodes along the previous entry
  const auto cut_path = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      nodes_[path.back()].after_subtree = static_cast<int32_t>(nodes_.size());
    }
  };
  std::string_view previous;
  for (const auto& [text, token] : entries) {
    cut_path(std::ranges::mismatch(text, previous).in1 - text.begin());
    while (path.size() < text.size()) {
      path.push_back(static_cast<int32_t>(nodes_.size()));
      nodes_.push_back({.byte = static_cast<uint8_t>(text[path.size() - 1]),
                        .depth = static_cast<int32_t>(path.size()),
                        .first_token = static_cast<int32_t>(tokens_.size())});
    }
    tokens_.push_back(token);
    depth_ = std::max(depth_, static_cast<int32_t>(text.size()));
    previous = text;
  }
  cut_path(0);
  nodes_.push_back({.first_token = static_cast<int32_t>(tokens_.size())});
}

void TokenTrie::allow(Automaton& automaton, Automaton::State state, TokenMask& mask) const {
  if (state == Automaton::dead) return;
  std::vector<Automaton::State> by_depth(depth_ + 1, state);
  for (size_t at = 0; at + 1 < nodes_.size();) {
    const Node& node = nodes_[at];
    if (at > 0) by_depth[node.depth] = automaton.step(by_depth[node.depth - 1], node.byte);
    if (by_depth[node.depth] == Automaton::dead) {
      at = node.after_subtree;
      continue;
    }
    const int32_t end = nodes_[++at].first_token;
    for (int32_t index = node.first_token; index < end; ++index) allow_token(mask, tokens_[index]);
  }
}

}  // namespace infer_dist::text
