#pragma once

#include <optional>

#include "text/jinja/arena.h"

// Calls of built-in filters, tests, methods and functions, whose tables are in builtins/.

namespace infer_dist::text::jinja {

// One call of a filter, test, method, function or macro. The callee takes each argument by position or name,
// and the call fails if any is left over.
struct Call {
  Arena& arena;
  std::string_view name;
  Value subject;  // the value that a filter, test or method is applied to
  std::vector<Value> positional;
  std::vector<Value> keywords;  // alternating names and values
  size_t taken = 0;

  std::optional<Value> find(size_t index, std::string_view parameter);
  Value need(size_t index, std::string_view parameter);
  Value get(size_t index, std::string_view parameter, Value fallback = {}) {
    return find(index, parameter).value_or(fallback);
  }
  void take_all() { taken = positional.size() + keywords.size() / 2; }
  void check_all_taken() const;

  // Makes a call of another filter or test on `item`, with this call's arguments from position `first` on.
  Call forward(std::string_view other, Value item, size_t first);
};

struct Builtin {
  std::string_view name;
  Value (*run)(Call& call);
};

std::span<const Builtin> text_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> tests();
std::span<const Builtin> string_methods();
std::span<const Builtin> container_methods();

Value apply_filter(Call call);
Value apply_test(Call call);
Value apply_method(Call call);

// The global functions. `now` is in seconds since 1970.
bool is_function(std::string_view name);
Value apply_function(Call call, int64_t now);

}  // namespace infer_dist::text::jinja
