#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The JSON tree in which schemas are held while they are compiled.

namespace infer_dist::text {

// Whether JSON may have white space between its tokens.
enum class JsonSpacing : int32_t { free, compact };

// A JSON value that keeps the order of its keys and the spelling of its numbers. nlohmann::ordered_json
// would take quadratic time to read a large object.
struct JsonNode {
  enum class Kind { null, boolean, number, string, array, object };

  Kind kind = Kind::null;
  std::string text;        // a string's content, or the source text of another scalar
  long double number = 0;  // exact for doubles and for 64-bit integers
  std::string key;         // its key in the parent object
  std::vector<JsonNode> children;
  std::map<std::string, size_t, std::less<>> child_by_key;

  // Throws GrammarError. Of duplicate keys, the last value wins.
  static JsonNode parse(std::string_view json);

  // An object's member, or null.
  const JsonNode* find(std::string_view name) const;
  // Resolves a JSON pointer in a URI fragment, such as "#/$defs/a". Returns null if there is no such node.
  const JsonNode* follow(std::string_view pointer) const;
  // The JSON pointer of a node inside this one, for error messages.
  std::string pointer_to(const JsonNode& node) const;
  // Serialises it on one line, with only the escapes that JSON requires.
  std::string spelling(JsonSpacing spacing = JsonSpacing::free) const;
  // A compact spelling that equal values share: keys are sorted, and 1.0 is 1.
  std::string canonical_spelling() const;
  // Equality as JSON Schema defines it.
  bool equals(const JsonNode& other) const;
  // Roughly the length of its spelling.
  size_t size() const;
};

std::string spell_json_string(std::string_view text);

}  // namespace infer_dist::text
