#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

// How a grammar, which knows text, restricts an engine, which knows only tokens.

namespace infer_dist {

// Token t is allowed if bit t % 32 of word t / 32 is set. It has a bit for each of the model's tokens.
using TokenMask = std::vector<uint32_t>;

inline bool allows_token(const TokenMask& mask, int32_t token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}
inline void allow_token(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << (token % 32); }
inline void forbid_token(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << (token % 32)); }

// Where one sequence stands in its grammar.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  // What may come next; null for anything. Stop tokens are allowed exactly where the text is complete. A
  // step uploads each object once, so sequences that stand alike should share theirs.
  virtual std::shared_ptr<const TokenMask> allowed() = 0;
  // False if `allowed` does not have the token, after which the constraint is of no more use.
  virtual bool advance(int32_t token) = 0;
  // Another that stands where this one does, and goes on by itself.
  virtual std::unique_ptr<TokenConstraint> fork() const = 0;
};

// Each replica has one, which it calls from one thread, as it does the constraints.
class ConstraintCompiler {
 public:
  virtual ~ConstraintCompiler() = default;

  // `grammar` was made and checked by the frontend, and means nothing to the engine. `stop_tokens` are
  // sorted, and there is at least one.
  virtual std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                                 std::span<const int32_t> stop_tokens) = 0;
};

}  // namespace infer_dist
