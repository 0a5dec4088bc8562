#pragma once

#include <array>
#include <cstdint>

namespace infer_dist {

// A size that is not known until a launch, such as a step's number of tokens. A graph's builder numbers the
// symbols, and gives the memory planner an upper bound for each. A decoder's symbols are in
// core/ops/symbols.h.
struct Symbol {
  static constexpr int32_t max_count = 8;

  int32_t index = -1;  // negative: no symbol
  const char* name = "";

  constexpr bool operator==(const Symbol& other) const { return index == other.index; }
};

// One dimension of a shape: a constant, or a constant multiple of a symbol.
struct Dim {
  Symbol symbol;
  int64_t factor = 1;

  constexpr Dim(int64_t constant = 1) : factor(constant) {}
  constexpr Dim(Symbol of, int64_t times = 1) : symbol(of), factor(times) {}

  constexpr bool is_constant() const { return symbol.index < 0; }
  constexpr bool operator==(const Dim&) const = default;
};

// A value for each symbol: the sizes of one launch, or the upper bounds of all launches.
class Sizes {
 public:
  constexpr void set(Symbol symbol, int64_t value) { values_.at(symbol.index) = value; }
  constexpr int64_t of(Dim dim) const {
    return dim.is_constant() ? dim.factor : dim.factor * values_.at(dim.symbol.index);
  }

 private:
  std::array<int64_t, Symbol::max_count> values_{};
};

}  // namespace infer_dist
