#include "text/grammar/grammar_source.h"

#include <cstring>
#include <type_traits>

#include "core/format.h"
#include "text/grammar/json_grammar.h"

namespace infer_dist {
namespace {

Grammar::Position add_choice_rule(GrammarBuilder& builder, const JsonNode& list) {
  std::vector<std::string> choices;
  for (const JsonNode& choice : list.children) {
    if (choice.kind == JsonNode::Kind::string) choices.push_back(choice.text);
  }
  if (list.kind != JsonNode::Kind::array || choices.empty() || choices.size() < list.children.size()) {
    throw GrammarError(GrammarError::Kind::invalid, "it must be a list of one or more strings");
  }
  const Grammar::Position rule = builder.add();
  builder.choice(rule, std::move(choices), Grammar::end);
  return rule;
}

// Up to two of the bytes, and then the rule.
Grammar::Position add_lead_in(GrammarBuilder& builder, std::string_view bytes, Grammar::Position rule) {
  Grammar::Position next = rule;
  for (int count = 0; count < 2; ++count) {
    const Grammar::Position position = builder.add();
    builder.any_of(position, bytes, next);
    builder.skip(position, rule);
    next = position;
  }
  return next;
}

}  // namespace

std::string GrammarSource::pack() const {
  static_assert(std::has_unique_object_representations_v<Settings>);
  return std::string(reinterpret_cast<const char*>(&settings), sizeof(settings)).append(json);
}

GrammarSource GrammarSource::unpack(std::string_view packed) {
  GrammarSource source{.json = packed.substr(sizeof(Settings))};
  std::memcpy(&source.settings, packed.data(), sizeof(Settings));
  return source;
}

Grammar GrammarSource::compile(const Alphabet& alphabet) const {
  if (std::ssize(json) > max_grammar_bytes) {
    throw GrammarError(GrammarError::Kind::too_large, "it is longer than {}",
                       format_bytes(max_grammar_bytes));
  }
  const bool is_choice = settings.kind == Kind::choice;
  if (!is_choice && !alphabet[',']) {
    throw GrammarError(GrammarError::Kind::unsupported, "the tokenizer has no token for a comma");
  }
  const JsonNode document = JsonNode::parse(json);
  GrammarBuilder builder;
  const Grammar::Position rule =
      is_choice ? add_choice_rule(builder, document) : add_schema_rule(builder, document);
  const Grammar::Position lead_in = add_lead_in(builder, is_choice ? "\n" : " \n", rule);

  Grammar grammar = builder.finish(alphabet);
  if (grammar.is_dead(rule)) {
    if (builder.finish(Alphabet().set()).is_dead(rule)) {
      throw GrammarError(GrammarError::Kind::invalid, "no value satisfies it");
    }
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it needs a byte that the tokenizer has no token for");
  }
  grammar.start = is_choice ? rule : lead_in;
  grammar.after_reasoning = lead_in;
  return grammar;
}

}  // namespace infer_dist
