#include "text/grammar/structure.h"

#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {
namespace {

class StructureCompiler {
 public:
  using Position = Grammar::Position;

  StructureCompiler(GrammarBuilder& builder, JsonSpacing spacing) : builder_(builder), spacing_(spacing) {}

  // Adds the structure's edges at `from`, and returns the position after it.
  Position add(Position from, const JsonNode& structure) {
    if (structure.kind == JsonNode::Kind::string) return builder_.text(from, structure.text);
    const JsonNode& value = structure.children.at(0);
    const std::vector<JsonNode>& parts = value.children;
    if (value.key == "token") return builder_.token(from, static_cast<int32_t>(value.number));
    if (value.key == "sequence") {
      for (const JsonNode& part : parts) from = add(from, part);
      return from;
    }
    const Position to = builder_.add();
    if (value.key == "one_of") {
      builder_.any_of(from, value.text, to);
    } else if (value.key == "any_of") {
      for (const JsonNode& part : parts) builder_.skip(add(from, part), to);
    } else if (value.key == "one_or_more") {
      const Position loop = builder_.add(), after_item = add(loop, parts.at(0));
      builder_.skip(from, loop);
      builder_.skip(add(after_item, parts.at(1)), loop);
      builder_.skip(after_item, to);
    } else {
      builder_.call(from, schema_rule(value), to);
    }
    return to;
  }

 private:
  // `value` lists the schema, its name and, for tagged members, the tags.
  Position schema_rule(const JsonNode& value) {
    const std::vector<JsonNode>& parts = value.children;
    try {
      if (value.key == "object") return add_object_rule(builder_, parts.at(0), spacing_);
      return add_tagged_members_rule(builder_, parts.at(0), spacing_,
                                     {parts.at(2).text, parts.at(3).text, parts.at(4).text});
    } catch (const GrammarError& error) {
      throw GrammarError(error.kind(), "{}: {}", parts.at(1).text, error.what());
    }
  }

  GrammarBuilder& builder_;
  JsonSpacing spacing_;
};

}  // namespace

Structure::Structure(const std::string& text) : json_(spell_json_string(text)) {}

Structure Structure::node(std::string_view kind, std::string_view value) {
  Structure structure;
  structure.json_ = fmt::format(R"({{"{}":{}}})", kind, value);
  return structure;
}

std::string Structure::list(const std::vector<Structure>& parts) {
  std::string json = "[";
  for (const Structure& part : parts) json.append(json.size() > 1 ? "," : "").append(part.json_);
  return json + ']';
}

Structure Structure::marker(std::string_view text, const Tokenizer& tokenizer) {
  const std::optional<int32_t> token = tokenizer.find_token(text);
  return token ? node("token", std::to_string(*token)) : Structure(std::string(text));
}

Structure Structure::one_of(std::string_view characters) {
  return node("one_of", spell_json_string(characters));
}

Structure Structure::sequence(const std::vector<Structure>& parts) { return node("sequence", list(parts)); }

Structure Structure::any_of(const std::vector<Structure>& alternatives) {
  return node("any_of", list(alternatives));
}

Structure Structure::one_or_more(const Structure& item, const Structure& separator) {
  return node("one_or_more", list({item, separator}));
}

Structure Structure::object(std::string_view schema, std::string_view name) {
  return node("object", fmt::format("[{},{}]", schema, spell_json_string(name)));
}

Structure Structure::tagged_members(std::string_view schema, std::string_view name, const MemberTags& tags) {
  return node(
      "tagged_members",
      fmt::format("[{},{},{},{},{}]", schema, spell_json_string(name), spell_json_string(tags.before_name),
                  spell_json_string(tags.after_name), spell_json_string(tags.after_value)));
}

Grammar::Position add_structure_rule(GrammarBuilder& builder, const JsonNode& structure,
                                     JsonSpacing spacing) {
  const Grammar::Position rule = builder.add();
  builder.skip(StructureCompiler(builder, spacing).add(rule, structure), Grammar::end);
  return rule;
}

}  // namespace infer_dist::text
