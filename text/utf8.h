#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// UTF-8 validation, repair and iteration.

namespace infer_dist::text {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";  // U+FFFD
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// The length of the longest prefix of `bytes` that is valid UTF-8.
size_t valid_utf8_length(std::string_view bytes);
inline bool is_valid_utf8(std::string_view bytes) { return valid_utf8_length(bytes) == bytes.size(); }

// Replaces each maximal ill-formed sequence with one U+FFFD, as Python and Rust's from_utf8_lossy do.
std::string repair_utf8(std::string_view bytes);

// How many of the last bytes, 0 to 3, begin a character that further bytes could complete.
size_t unfinished_utf8_length(std::string_view bytes);

void append_utf8(std::string& text, char32_t code_point);

// The number of code points in valid UTF-8, which is what Python's indices count.
int64_t count_characters(std::string_view text);

// These three need valid, non-empty UTF-8.
constexpr size_t first_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  return lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}
size_t last_character_length(std::string_view text);
char32_t first_code_point(std::string_view text);

}  // namespace infer_dist::text
