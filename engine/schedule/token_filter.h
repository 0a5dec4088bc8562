#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/generator.h"

namespace infer_dist::engine {

// Enforces a request's `allowed_tokens` and `banned_sequences` on one sequence's output.
class TokenFilter {
 public:
  TokenFilter(const SequenceRequest& request, int32_t mask_words);

  // Returns `mask` without the tokens that may not come next. A null mask, given or returned, allows all
  // tokens.
  std::shared_ptr<const TokenMask> narrow(const std::shared_ptr<const TokenMask>& mask) const;
  // Appends a token to the output. Returns false if the token was not allowed.
  bool advance(int32_t token);
  // Whether what is allowed depends on the output so far.
  bool depends_on_output() const { return banned_ != nullptr; }

 private:
  std::shared_ptr<const TokenMask> allowed_;
  std::shared_ptr<const TokenSequences> banned_;
  int32_t mask_words_;
  size_t longest_ban_ = 0;
  std::vector<int32_t> recent_;       // the end of the output, as far back as a ban can reach
  std::vector<int32_t> banned_next_;  // the tokens that would complete a banned sequence now
};

// Gives requests with equal masks the same object, so that a step uploads it once. A job's requests mostly
// repeat a few masks, so only the latest are remembered.
class MaskInterner {
 public:
  std::shared_ptr<const TokenMask> intern(std::shared_ptr<const TokenMask> mask);

 private:
  std::deque<std::shared_ptr<const TokenMask>> latest_;
};

}  // namespace infer_dist::engine
