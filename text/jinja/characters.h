#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/utf8.h"

// Python's character classes, stripping and case mapping. Texts must be valid UTF-8, and every function takes
// linear time.

namespace infer_dist::text::jinja {

// Removes the first character of a text that is not empty, and returns it.
inline std::string_view take_character(std::string_view& text) {
  const std::string_view character = text.substr(0, first_character_length(text));
  text.remove_prefix(character.size());
  return character;
}

bool is_space(char32_t character);
bool is_line_break(char32_t character);
bool is_printable(char32_t character);
bool is_letter(char32_t character);
bool is_decimal(char32_t character);

std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);
inline std::string_view strip(std::string_view text) { return strip_left(strip_right(text)); }

// Parses the whole text with std::from_chars. Returns nullopt unless it is exactly one number that fits the
// type.
template <typename Number>
std::optional<Number> spelled_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Like std::string_view::find, which is avoided because it can take quadratic time.
size_t find_text(std::string_view text, std::string_view part);

enum class Casing { lower, upper, capitalize, title };
std::string change_case(std::string_view text, Casing casing);

}  // namespace infer_dist::text::jinja
