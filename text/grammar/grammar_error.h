#pragma once

#include <cstdint>
#include <utility>

#include "core/base/error.h"

// The error for a constraint that cannot be compiled, and the limits on a grammar's size.

namespace infer_dist::text {

// Why a schema, a regular expression or a list of choices cannot constrain a request.
class GrammarError : public InputError {
 public:
  enum class Kind { invalid, unsupported, too_large };

  template <typename... Args>
  GrammarError(Kind kind, fmt::format_string<Args...> format, Args&&... args)
      : InputError(format, std::forward<Args>(args)...), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// These bound the time and memory of one grammar. docs/constraints.md lists them.
constexpr int64_t max_grammar_bytes = 1 << 20;
constexpr int64_t max_grammar_nesting = 128;
constexpr int64_t max_grammar_alternatives = 1024;
constexpr int64_t max_grammar_steps = 1'000'000;

// Counts the work of compiling a grammar, and throws at the limit. One step stands for constant memory, and
// constant or logarithmic time.
class GrammarBudget {
 public:
  void spend(size_t steps) {
    spent_ += static_cast<int64_t>(steps);
    if (spent_ <= max_grammar_steps) return;
    throw GrammarError(GrammarError::Kind::too_large, "compiling it takes more than {} steps",
                       max_grammar_steps);
  }

 private:
  int64_t spent_ = 0;
};

}  // namespace infer_dist::text
