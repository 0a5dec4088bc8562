#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

// Converts between an op's named operands (core/ir/op_rules.h) and the lists that graphs and programs keep.
// `Named` is a struct whose fields all have the type T.

namespace infer_dist {

template <typename Named, typename T>
constexpr size_t operand_count() {
  return std::is_empty_v<Named> ? 0 : sizeof(Named) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)
}

template <typename Named, typename Make, size_t... Position>
Named make_operands([[maybe_unused]] const Make& make, std::index_sequence<Position...>) {
  return {make(Position)...};
}

// Field i is `make(i)`.
template <typename Named, typename Make>
Named make_operands(const Make& make) {
  using T = std::remove_cvref_t<decltype(make(size_t{}))>;
  return make_operands<Named>(make, std::make_index_sequence<operand_count<Named, T>()>());
}

template <typename Named, typename T>
Named name_operands(const std::vector<T>& list) {
  return make_operands<Named>([&](size_t position) { return list.at(position); });
}

template <typename T, typename Named>
std::vector<T> list_operands([[maybe_unused]] const Named& named) {
  constexpr size_t count = operand_count<Named, T>();
  // C++20 cannot enumerate a struct's fields, so each count has its own structured binding.
  // clang-format off
  if constexpr (count == 0) { return {}; }
  else if constexpr (count == 1) { const auto& [a] = named; return {a}; }
  else if constexpr (count == 2) { const auto& [a, b] = named; return {a, b}; }
  else if constexpr (count == 3) { const auto& [a, b, c] = named; return {a, b, c}; }
  else if constexpr (count == 4) { const auto& [a, b, c, d] = named; return {a, b, c, d}; }
  else if constexpr (count == 5) { const auto& [a, b, c, d, e] = named; return {a, b, c, d, e}; }
  else if constexpr (count == 6) { const auto& [a, b, c, d, e, f] = named; return {a, b, c, d, e, f}; }
  else if constexpr (count == 7) { const auto& [a, b, c, d, e, f, g] = named; return {a, b, c, d, e, f, g}; }
  else if constexpr (count == 8) { const auto& [a, b, c, d, e, f, g, h] = named; return {a, b, c, d, e, f, g, h}; }
  else if constexpr (count == 9) { const auto& [a, b, c, d, e, f, g, h, i] = named; return {a, b, c, d, e, f, g, h, i}; }
  else { const auto& [a, b, c, d, e, f, g, h, i, j] = named; return {a, b, c, d, e, f, g, h, i, j}; }
  // clang-format on
}

}  // namespace infer_dist
