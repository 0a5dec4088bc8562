#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer_dist {

// JSON handled as text: results are written without building a tree, and a request's own values are
// copied as they were spelled.

// Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& json, std::string_view text);
void append_json_integer(std::string& json, int64_t value);
// The shortest decimal that reads back as the same float. `value` is finite.
void append_json_float(std::string& json, float value);

// Writes a list, with `append_item(index)` for each of `count` items.
template <typename AppendItem>
void append_json_list(std::string& json, size_t count, const AppendItem& append_item) {
  json += '[';
  for (size_t index = 0; index < count; ++index) {
    if (index > 0) json += ',';
    append_item(index);
  }
  json += ']';
}

// The scanners below take linear time on any bytes, valid JSON or not.

int64_t json_nesting(std::string_view json);

// The text of an object's member, or nothing. The last of equal keys counts. A key that is spelled with
// escapes is passed, with its quotes, to `unescape`.
std::string_view json_member(std::string_view object, std::string_view key,
                             std::string (*unescape)(std::string_view));

// The beginning of `json` that closes the first list or object in it. All of it if nothing does.
std::string_view up_to_closing_bracket(std::string_view json);

// Without the white space between tokens.
std::string compact_json(std::string_view json);

constexpr std::string_view json_space = " \t\r\n";
std::string_view trim_json_space(std::string_view text);

}  // namespace infer_dist
