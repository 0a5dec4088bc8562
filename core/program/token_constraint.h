#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

// Constrained decoding. These interfaces let the engine, which knows only token ids, follow a grammar over
// text.

namespace infer_dist {

// Token t is allowed if bit t % 32 of word t / 32 is set. It has a bit for each of the model's tokens.
using TokenMask = std::vector<uint32_t>;

inline bool allows_token(const TokenMask& mask, int32_t token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}
inline void allow_token(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << (token % 32); }
inline void forbid_token(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << (token % 32)); }

// One sequence's state in its grammar.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  // The tokens that may come next, or null if all may. Stop tokens are allowed exactly where the text is
  // complete. A step uploads each mask object once, so sequences in the same state should return the same
  // object.
  virtual std::shared_ptr<const TokenMask> allowed() = 0;
  // Consumes a token. Returns false if it was not allowed, and the constraint must then be discarded.
  virtual bool advance(int32_t token) = 0;
  // An independent copy in the same state.
  virtual std::unique_ptr<TokenConstraint> fork() const = 0;
};

// Makes TokenConstraints. Each replica has one compiler, and uses the compiler and its constraints from a
// single thread.
class ConstraintCompiler {
 public:
  virtual ~ConstraintCompiler() = default;

  // `grammar` was made and checked by the frontend, and means nothing to the engine. `stop_tokens` are
  // sorted, and there is at least one.
  virtual std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                                 std::span<const int32_t> stop_tokens) = 0;
};

}  // namespace infer_dist
