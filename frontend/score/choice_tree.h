#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "frontend/score/scoring.h"

namespace infer_dist::frontend {

// A trie of the token sequences that may follow a prompt. It plans the passes that score each of its nodes
// once. Leaves with the same parent share a pass, so choices of one token need only the prompt's.
class ChoiceTree {
 public:
  void add(std::span<const int32_t> tokens);

  // Call it once, after the last `add`. A pass gets fewer than `logit_rows` alternatives.
  std::vector<ScoringPass> plan(int64_t prompt_length, int32_t logit_rows);
  // After `plan`: the index of each token's score, for a sequence that was added.
  std::vector<int32_t> scores_of(std::span<const int32_t> tokens) const;

 private:
  static constexpr int32_t unscored = -1;

  struct Node {
    int32_t parent = 0;
    int32_t token = 0;
    int32_t score = unscored;
    std::map<int32_t, int32_t> children;  // by token
  };

  ScoringPass plan_pass(std::span<const int32_t> leaves, int64_t prompt_length);

  std::vector<Node> nodes_ = std::vector<Node>(1);  // the root is first, and stands for the prompt
  int32_t next_score_ = 0;
};

}  // namespace infer_dist::frontend
