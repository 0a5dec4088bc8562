#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_grammar.h"

namespace infer_dist::text {

class Tokenizer;

// A small grammar language for output that is more than one JSON value, such as tool calls between tags. A
// Structure is serialised as JSON, so that it can be sent to the rank that compiles it.
class Structure {
 public:
  // Matches exactly this text. The conversions are implicit, so that a sequence reads like the output it
  // describes.
  Structure(const std::string& text);
  Structure(const char* text) : Structure(std::string(text)) {}

  // Matches the tokenizer's token for `text`, even a special one. Matches the plain text if there is no such
  // token.
  static Structure marker(std::string_view text, const Tokenizer& tokenizer);
  // Matches one of these ASCII characters.
  static Structure one_of(std::string_view characters);
  static Structure sequence(const std::vector<Structure>& parts);
  static Structure any_of(const std::vector<Structure>& alternatives);
  static Structure optional(const Structure& part) { return any_of({"", part}); }
  // `item` must not match the empty text.
  static Structure one_or_more(const Structure& item, const Structure& separator);
  // Matches a JSON object that satisfies `schema`. Errors in the schema are reported under `name`.
  static Structure object(std::string_view schema, std::string_view name);
  // Matches the members of such an object, each written between tags.
  static Structure tagged_members(std::string_view schema, std::string_view name, const MemberTags& tags);

  const std::string& json() const { return json_; }

 private:
  Structure() = default;
  // Makes the node {"KIND": VALUE}, where `value` is JSON.
  static Structure node(std::string_view kind, std::string_view value);
  static std::string list(const std::vector<Structure>& parts);

  std::string json_;
};

// Compiles `structure`, a parsed Structure::json(), into a grammar rule. Throws GrammarError.
Grammar::Position add_structure_rule(GrammarBuilder& builder, const JsonNode& structure, JsonSpacing spacing);

}  // namespace infer_dist::text
