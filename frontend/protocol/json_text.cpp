#include "frontend/protocol/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

// Python's str.splitlines also splits at these characters, so they are escaped to keep a result on one line.
constexpr std::array<std::string_view, 3> unicode_line_breaks = {"\u0085", "\u2028", "\u2029"};

void append_escaped(std::string& json, std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '"' || byte == '\\') {
      json += '\\';
      json += text[at];
    } else if (byte == '\n') {
      json += "\\n";
    } else if (byte == '\t') {
      json += "\\t";
    } else if (byte < 0x20) {
      json += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xc2 || byte == 0xe2) {
      const std::string_view character = text.substr(at, text::first_character_length(text.substr(at)));
      if (std::ranges::count(unicode_line_breaks, character) > 0) {
        json += fmt::format("\\u{:04x}", static_cast<uint32_t>(text::first_code_point(character)));
      } else {
        json += character;
      }
      at += character.size() - 1;
    } else {
      json += text[at];
    }
  }
}

template <typename Number>
void append_decimal(std::string& json, Number value) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  json.append(digits.data(), end - digits.data());
}

// The next unit to scan: a whole string with its quotes if `json` begins with one, else a single byte.
std::string_view first_json_piece(std::string_view json) {
  if (json.front() != '"') return json.substr(0, 1);
  size_t at = 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return json.substr(0, at + 1);
}

int nesting_change(char byte) {
  if (byte == '{' || byte == '[') return 1;
  return byte == '}' || byte == ']' ? -1 : 0;
}

}  // namespace

void append_json_string(std::string& json, std::string_view text) {
  json += '"';
  if (text::is_valid_utf8(text)) {
    append_escaped(json, text);
  } else {
    append_escaped(json, text::repair_utf8(text));
  }
  json += '"';
}

void append_json_integer(std::string& json, int64_t value) { append_decimal(json, value); }

void append_json_float(std::string& json, float value) {
  const size_t begin = json.size();
  append_decimal(json, value);
  // Write -2.0 rather than -2, which readers would take for an integer.
  if (json.find_first_of(".e", begin) == std::string::npos) json += ".0";
}

std::string_view json_member(std::string_view object, std::string_view key,
                             std::string (*unescape)(std::string_view)) {
  const auto is_key = [&](std::string_view quoted) {
    if (quoted.size() < key.size() + 2) return false;
    if (quoted.find('\\') != std::string_view::npos) return unescape(quoted) == key;
    return quoted.substr(1, quoted.size() - 2) == key;
  };
  std::string_view found;
  std::string_view last_string;
  size_t value_begin = 0;  // 0 while outside the wanted member
  int64_t depth = 0;
  for (size_t at = 0; at < object.size();) {
    const std::string_view piece = first_json_piece(object.substr(at));
    const char byte = piece.front();
    if (depth == 1) {
      if (byte == '"') last_string = piece;
      if (byte == ':' && is_key(std::exchange(last_string, {}))) value_begin = at + 1;
      if ((byte == ',' || byte == '}') && value_begin > 0) {
        found = object.substr(value_begin, at - value_begin);
        value_begin = 0;
      }
    }
    depth += nesting_change(byte);
    at += piece.size();
  }
  return trim_json_space(found);
}

std::string_view up_to_closing_bracket(std::string_view json) {
  int64_t depth = 0;
  for (size_t at = 0; at < json.size(); at += first_json_piece(json.substr(at)).size()) {
    const int change = nesting_change(json[at]);
    depth += change;
    if (change < 0 && depth <= 0) return json.substr(0, at + 1);
  }
  return json;
}

std::string compact_json(std::string_view json) {
  std::string compact;
  while (!json.empty()) {
    const std::string_view piece = first_json_piece(json);
    if (json_space.find(piece.front()) == std::string_view::npos) compact += piece;
    json.remove_prefix(piece.size());
  }
  return compact;
}

std::string_view trim_json_space(std::string_view text) {
  const size_t begin = text.find_first_not_of(json_space);
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(json_space) + 1 - begin);
}

}  // namespace infer_dist::frontend
