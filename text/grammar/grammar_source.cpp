#include "text/grammar/grammar_source.h"

#include <array>
#include <cstring>
#include <type_traits>

#include "core/base/format.h"
#include "text/grammar/json_strings.h"
#include "text/grammar/regex/dfa_rules.h"
#include "text/grammar/regex/regex_compiler.h"
#include "text/grammar/regex/regex_parser.h"
#include "text/grammar/structure.h"
#include "text/grammar/uniqueness_tracker.h"

namespace infer_dist::text {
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

Grammar::Position add_regex_rule(GrammarBuilder& builder, std::string_view pattern) {
  GrammarBudget& budget = builder.budget();
  const TextDfa texts =
      compile_regex(parse_regex(pattern, budget), RegexMatch::whole, Reading::strict, budget);
  return DfaRules(builder, DfaRules::Spelling::plain).add_rule(texts);
}

// Returns a position that allows up to two of `bytes` before continuing at `rule`.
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

// Adds free text followed by the closing marker and then `answer`. Returns its first position.
Grammar::Position add_reasoning(GrammarBuilder& builder, const GrammarSource& source,
                                Grammar::Position answer) {
  const Grammar::Position inside = builder.add();
  if (source.settings.close_token >= 0) {
    builder.skip(builder.token(inside, source.settings.close_token), answer);
  } else {
    const Grammar::Position before_marker = builder.add();
    builder.call(inside, add_text_rule(builder, std::array{source.close_text}, {}), before_marker);
    builder.skip(builder.text(before_marker, source.close_text), answer);
  }
  return inside;
}

void require_live(const GrammarBuilder& builder, const Grammar& grammar, Grammar::Position rule) {
  if (!grammar.is_dead(rule)) return;
  if (builder.finish(Alphabet().set()).is_dead(rule)) {
    throw GrammarError(GrammarError::Kind::invalid, "no value satisfies it");
  }
  throw GrammarError(GrammarError::Kind::unsupported, "it needs a byte that the tokenizer has no token for");
}

}  // namespace

std::string GrammarSource::pack() const {
  static_assert(std::has_unique_object_representations_v<Settings>);
  std::string packed(reinterpret_cast<const char*>(&settings), sizeof(settings));
  for (const std::string_view text : {json, calls, open_text, close_text}) {
    const size_t size = text.size();
    packed.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
  }
  return packed;
}

GrammarSource GrammarSource::unpack(std::string_view packed) {
  GrammarSource source;
  std::memcpy(&source.settings, packed.data(), sizeof(Settings));
  packed.remove_prefix(sizeof(Settings));
  for (std::string_view* text : {&source.json, &source.calls, &source.open_text, &source.close_text}) {
    size_t size = 0;
    std::memcpy(&size, packed.data(), sizeof(size));
    *text = packed.substr(sizeof(size), size);
    packed.remove_prefix(sizeof(size) + size);
  }
  return source;
}

Grammar GrammarSource::compile(const Alphabet& alphabet) const {
  if (std::ssize(json) + std::ssize(calls) > max_grammar_bytes) {
    throw GrammarError(GrammarError::Kind::too_large, "it is longer than {}",
                       format_bytes(max_grammar_bytes));
  }
  const bool is_plain = settings.kind == Kind::choice || settings.kind == Kind::regex;
  if ((!is_plain || !calls.empty()) && !alphabet[',']) {
    throw GrammarError(GrammarError::Kind::unsupported, "the tokenizer has no token for a comma");
  }
  GrammarBuilder builder(alphabet);
  std::vector<Grammar::Position> rules;  // the top-level alternatives; each must be satisfiable
  if (settings.kind == Kind::choice) {
    rules.push_back(add_choice_rule(builder, JsonNode::parse(json)));
  } else if (settings.kind == Kind::regex) {
    rules.push_back(add_regex_rule(builder, json));
  } else if (settings.kind == Kind::json_schema) {
    rules.push_back(add_schema_rule(builder, JsonNode::parse(json), settings.spacing));
  }
  if (!calls.empty()) rules.push_back(add_structure_rule(builder, JsonNode::parse(calls), settings.spacing));
  const Grammar::Position answer = builder.add();
  for (const Grammar::Position rule : rules) builder.skip(answer, rule);

  // Plain text or compact JSON allows no white space before it, except for newlines after the reasoning. The
  // reasoning parser drops those, so they never reach the answer.
  const bool is_exact = is_plain || settings.spacing == JsonSpacing::compact;
  const Grammar::Position lead_in = add_lead_in(builder, is_exact ? "\n" : " \n", answer);
  const Grammar::Position start = builder.add();
  // With a trigger token, any reasoning lies in the free output before the grammar starts.
  const Reasoning reasoning = settings.trigger_token >= 0 ? Reasoning::none : settings.reasoning;
  if (reasoning != Reasoning::open) builder.skip(start, is_exact ? answer : lead_in);
  Grammar::Position inside = -1;
  if (reasoning != Reasoning::none) {
    inside = rules.emplace_back(add_reasoning(builder, *this, lead_in));
    builder.skip(reasoning == Reasoning::open ? start
                 : settings.open_token >= 0   ? builder.token(start, settings.open_token)
                                              : builder.text(start, open_text),
                 inside);
  }

  Grammar grammar = builder.finish(alphabet);
  for (const Grammar::Position rule : rules) require_live(builder, grammar, rule);
  UniquenessTracker::check_demands(grammar, builder);
  grammar.start = start;
  if (settings.close_token >= 0) grammar.any_token = inside;
  return grammar;
}

}  // namespace infer_dist::text
