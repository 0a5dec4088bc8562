#pragma once

#include <memory>
#include <vector>

#include "core/ops/logits_processing.h"
#include "core/program/token_constraint.h"
#include "engine/generator.h"
#include "engine/plan/limits.h"
#include "engine/schedule/token_filter.h"

namespace infer_dist::engine {

// Follows one sequence's tokens on the host, and says how its next logits must be changed before sampling.
// Logit biases, penalties and `min_tokens` become edits of single logits. The grammar, the allowed tokens and
// the banned sequences become one token mask.
class LogitsProcessor {
 public:
  // Whether the request has any of those settings.
  static bool is_needed(const SequenceRequest& request);

  // `compiler` is needed only for a request with a grammar.
  LogitsProcessor(const SequenceRequest& request, const EngineLimits& limits, ConstraintCompiler* compiler);
  LogitsProcessor(LogitsProcessor&&) = default;

  // An independent copy, to advance over draft tokens that may be rejected.
  LogitsProcessor fork() const;

  // Appends a token to the output. Returns false if the mask forbade it, which for a sampled token means that
  // the mask allowed no token at all.
  bool advance(int32_t token);

  // Sorted by token id. Each call of `advance` adds at most one edit.
  const std::vector<LogitEdit>& edits() const { return edits_; }
  // The tokens that may come next. Null allows all.
  std::shared_ptr<const TokenMask> mask() {
    return stuck_ ? nullptr : filter_.narrow(constraint_ ? constraint_->allowed() : nullptr);
  }
  // Whether `advance` can still change the edits or the mask.
  bool depends_on_output() const {
    return has_penalty_ || constraint_ || tokens_to_minimum_ > 0 || filter_.depends_on_output();
  }

 private:
  LogitsProcessor(const LogitsProcessor&) = default;

  // Adds an edit that changes nothing if the token has none yet.
  LogitEdit& edit_of(int32_t token);

  std::vector<LogitEdit> edits_;
  bool has_penalty_;
  int32_t tokens_to_minimum_;           // stop tokens are banned until this many more have been generated
  std::vector<TokenBias> stop_biases_;  // the stop tokens' own biases, to restore when that ban ends
  std::shared_ptr<TokenConstraint> constraint_;  // a shared_ptr only so that `fork` can copy the object
  TokenFilter filter_;
  bool stuck_ = false;  // `advance` has been given a forbidden token
};

}  // namespace infer_dist::engine
