#pragma once

#include <optional>

#include "text/jinja/arena.h"

// Converts between JSON and Jinja values, as Python's json module does.

namespace infer_dist::text::jinja {

// Like json.loads, so keys keep their order. Returns nullopt if the text is not JSON.
std::optional<Value> read_json(Arena& arena, std::string_view text);

// Returns None if the key is absent or `object` is not a dict.
Value member_of(Arena& arena, Value object, std::string_view key);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
  bool sort_keys = false;
};
// Like json.dumps. The resulting string keeps the origins of the strings in `value`.
Value to_json(Arena& arena, Value value, const JsonStyle& style = {});

}  // namespace infer_dist::text::jinja
