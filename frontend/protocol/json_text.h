#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer_dist::frontend {

// Writes and scans JSON as plain text. Results are written without building a tree, and values of a request,
// such as its metadata or a schema, can be copied with their key order and spelling intact.

// Appends a quoted, escaped string. Invalid UTF-8 becomes U+FFFD.
void append_json_string(std::string& json, std::string_view text);
void append_json_integer(std::string& json, int64_t value);
// Appends the shortest decimal that reads back as the same float. `value` must be finite.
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

// The scanners below accept any bytes, valid JSON or not, and take linear time.

// Returns the text of an object's member, or an empty view if there is none. Of duplicate keys, the last
// wins. A key that contains escapes is passed to `unescape`, with its quotes, before it is compared.
std::string_view json_member(std::string_view object, std::string_view key,
                             std::string (*unescape)(std::string_view));

// The prefix of `json` that ends with the closing bracket of its first list or object. All of `json` if that
// is never closed.
std::string_view up_to_closing_bracket(std::string_view json);

// A copy without the white space between tokens.
std::string compact_json(std::string_view json);

constexpr std::string_view json_space = " \t\r\n";
std::string_view trim_json_space(std::string_view text);

}  // namespace infer_dist::frontend
