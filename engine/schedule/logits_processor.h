#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/ops/logits_processing.h"
#include "core/program/token_constraint.h"
#include "engine/execute/step.h"
#include "engine/generator.h"
#include "engine/plan/limits.h"
#include "engine/schedule/token_filter.h"

namespace infer_dist {

// What a sequence's settings and its tokens so far do to its next logits.
class LogitsProcessor {
 public:
  static bool is_needed(const SequenceRequest& request);

  // The compiler is needed only for a request with a grammar.
  LogitsProcessor(const SequenceRequest& request, const EngineLimits& limits, ConstraintCompiler* compiler);
  LogitsProcessor(LogitsProcessor&&) = default;

  // Another that stands where this one does, for tokens that may turn out to be wrong.
  LogitsProcessor fork() const;

  // False if `mask` did not allow the token, which is drawn only when it allows none.
  bool advance(int32_t token);

  // In the order of their tokens. Each token that is taken adds at most one.
  const std::vector<LogitEdit>& edits() const { return edits_; }
  std::shared_ptr<const TokenMask> mask() {
    return stuck_ ? nullptr : filter_.narrow(constraint_ ? constraint_->allowed() : nullptr);
  }
  // Whether those can change before the sequence ends.
  bool depends_on_output() const {
    return has_penalty_ || constraint_ || tokens_to_minimum_ > 0 || filter_.depends_on_output();
  }

 private:
  LogitsProcessor(const LogitsProcessor&) = default;

  LogitEdit& edit_of(int32_t token);

  std::vector<LogitEdit> edits_;
  bool has_penalty_;
  int32_t tokens_to_minimum_;
  std::vector<TokenBias> stop_biases_;           // the stop tokens' biases, while they are banned
  std::shared_ptr<TokenConstraint> constraint_;  // shared only within `fork`
  TokenFilter filter_;
  bool stuck_ = false;
};

// Joins the logits processing of a step's rows. Rows that have the same mask share its words.
class LogitsProcessingBuilder {
 public:
  LogitsProcessingBuilder(int64_t rows, const EngineLimits& limits)
      : rows_(rows), mask_words_(limits.mask_words()) {}

  void add(int64_t row, LogitsProcessor& sequence);
  LogitsProcessing finish() && { return std::move(logits_processing_); }

 private:
  int64_t rows_;
  int64_t mask_words_;
  LogitsProcessing logits_processing_;
  std::unordered_map<std::shared_ptr<const TokenMask>, int32_t> first_words_;
};

}  // namespace infer_dist
