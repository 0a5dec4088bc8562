#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/range.h"

// The plan of a request that scores given text instead of generating. Its passes fill one flat list of token
// log-probabilities, called the scores, from which the result is summed in a fixed order.

namespace infer_dist::frontend {

// One engine sequence. Its tokens are the prompt's first `head`, then the prompt's `window`, then `tail`.
struct ScoringPass {
  int32_t head = 0;
  Range window;
  std::vector<int32_t> tail;
  int32_t scored = 0;                 // how many of its last tokens are scored
  std::vector<int32_t> alternatives;  // scored in place of its last token
  int64_t first_score = 0;            // where its scores go: those of its tokens, then of the alternatives

  int64_t length() const { return head + window.size() + std::ssize(tail); }
  int64_t end_score() const { return first_score + scored + std::ssize(alternatives); }
};

struct ScoredChoice {
  std::string text;
  std::vector<int32_t> tokens;  // after the prompt, and without an ending
  // The token sequences that count as this choice, as indices of scores. There is one, or one for each
  // ending.
  std::vector<std::vector<int32_t>> paths;
};

struct Scoring {
  std::vector<ScoredChoice> choices;  // empty for score_prompt
  bool scores_endings = false;        // a choice begins another, so each is scored with its ending
  int64_t room_for_choices = 0;       // the tokens that truncating the prompt must leave free
  int32_t window = 0;                 // the context length, if the prompt is scored in sliding windows
  std::vector<ScoringPass> passes;

  int64_t score_count() const { return passes.empty() ? 0 : passes.back().end_score(); }
  int64_t longest_pass() const {
    return passes.empty() ? 0 : std::ranges::max_element(passes, {}, &ScoringPass::length)->length();
  }
};

}  // namespace infer_dist::frontend
