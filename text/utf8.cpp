#include "text/utf8.h"

#include <algorithm>

namespace infer_dist::text {
namespace {

// A valid character, or else the longest run of bytes that could have begun one, which has at least one byte.
struct Utf8Unit {
  enum class Kind { character, unfinished, invalid };
  Kind kind;
  size_t length;
};

Utf8Unit first_utf8_unit(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return {Utf8Unit::Kind::character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Unit::Kind::invalid, 1};
  // The second byte's range rules out overlong forms, surrogates and everything above U+10FFFF.
  int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t length = first_character_length(bytes);
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {Utf8Unit::Kind::unfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < lowest || byte > highest) return {Utf8Unit::Kind::invalid, i};
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Utf8Unit::Kind::character, length};
}

}  // namespace

size_t valid_utf8_length(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const Utf8Unit unit = first_utf8_unit(bytes.substr(valid));
    if (unit.kind != Utf8Unit::Kind::character) break;
    valid += unit.length;
  }
  return valid;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += replacement_character;
    bytes.remove_prefix(first_utf8_unit(bytes).length);
  }
}

size_t unfinished_utf8_length(std::string_view bytes) {
  for (size_t length = 1; length <= std::min<size_t>(3, bytes.size()); ++length) {
    if (first_utf8_unit(bytes.substr(bytes.size() - length)).kind == Utf8Unit::Kind::unfinished)
      return length;
  }
  return 0;
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int followers = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> followers | code_point >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3F));
}

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

size_t last_character_length(std::string_view text) {
  size_t length = 1;
  while ((text[text.size() - length] & 0xC0) == 0x80) ++length;
  return length;
}

char32_t first_code_point(std::string_view text) {
  const size_t length = first_character_length(text);
  char32_t code_point = text.front() & (length == 1 ? 0x7F : 0x7F >> length);
  for (size_t i = 1; i < length; ++i) code_point = code_point << 6 | (text[i] & 0x3F);
  return code_point;
}

}  // namespace infer_dist::text
