#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// Whether JSON may have white space between its tokens.
enum class JsonSpacing : int32_t { free, compact };

// A JSON value that keeps the order of its keys and the spelling of its numbers. nlohmann::ordered_json
// would take quadratic time to read a large object.
struct JsonNode {
  enum class Kind { null, boolean, number, string, array, object };

  Kind kind = Kind::null;
  std::string text;        // a string's content, or another scalar's spelling
  long double number = 0;  // exact for doubles and for 64-bit integers
  std::string key;         // in the object that holds it
  std::vector<JsonNode> children;
  std::map<std::string, size_t, std::less<>> child_by_key;

  // Throws GrammarError. Of equal keys, the last gives the value.
  static JsonNode parse(std::string_view json);

  // Null if a JSON pointer in a URI fragment, such as "#/$defs/a", leads nowhere.
  const JsonNode* follow(std::string_view pointer) const;
  // The way to a node inside this one, for messages.
  std::string pointer_to(const JsonNode& node) const;
  // On one line, and with only the escapes that JSON needs.
  std::string spelling(JsonSpacing spacing = JsonSpacing::free) const;
};

std::string spell_json_string(std::string_view text);

}  // namespace infer_dist
