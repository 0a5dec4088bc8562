#include "frontend/score/choice_tree.h"

#include <algorithm>

namespace infer_dist::frontend {

void ChoiceTree::add(std::span<const int32_t> tokens) {
  int32_t node = 0;
  for (const int32_t token : tokens) {
    const int32_t parent = node;
    node = nodes_[parent].children.try_emplace(token, static_cast<int32_t>(nodes_.size())).first->second;
    if (node == std::ssize(nodes_)) nodes_.push_back({.parent = parent, .token = token});
  }
}

std::vector<ScoringPass> ChoiceTree::plan(int64_t prompt_length, int32_t logit_rows) {
  std::vector<ScoringPass> passes;
  std::vector<int32_t> leaves;
  for (const Node& node : nodes_) {
    leaves.clear();
    for (const auto& [token, child] : node.children) {
      if (nodes_[child].children.empty()) leaves.push_back(child);
    }
    for (std::span<const int32_t> left = leaves; !left.empty();) {
      const size_t count = std::min<size_t>(left.size(), logit_rows);
      passes.push_back(plan_pass(left.first(count), prompt_length));
      left = left.subspan(count);
    }
  }
  return passes;
}

// The pass runs down to the first leaf, and scores the nodes on its way that no earlier pass has. Those are
// its last tokens, since a scored node's ancestors are scored too.
ScoringPass ChoiceTree::plan_pass(std::span<const int32_t> leaves, int64_t prompt_length) {
  ScoringPass pass{.window = {0, prompt_length}, .first_score = next_score_};
  std::vector<int32_t> path;
  for (int32_t node = leaves.front(); node != 0; node = nodes_[node].parent) path.push_back(node);
  std::ranges::reverse(path);
  for (const int32_t node : path) {
    pass.tail.push_back(nodes_[node].token);
    if (nodes_[node].score != unscored) continue;
    nodes_[node].score = next_score_++;
    ++pass.scored;
  }
  for (const int32_t leaf : leaves.subspan(1)) {
    pass.alternatives.push_back(nodes_[leaf].token);
    nodes_[leaf].score = next_score_++;
  }
  return pass;
}

std::vector<int32_t> ChoiceTree::scores_of(std::span<const int32_t> tokens) const {
  std::vector<int32_t> scores;
  int32_t node = 0;
  for (const int32_t token : tokens) {
    node = nodes_[node].children.at(token);
    scores.push_back(nodes_[node].score);
  }
  return scores;
}

}  // namespace infer_dist::frontend
