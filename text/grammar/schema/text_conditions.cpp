#include "text/grammar/schema/text_conditions.h"

#include <algorithm>
#include <utility>

#include "core/base/format.h"
#include "text/grammar/regex/regex_compiler.h"
#include "text/grammar/regex/regex_parser.h"
#include "text/grammar/schema/string_formats.h"

namespace infer_dist::text {

const TextDfa& TextConditions::dfa(const TextCondition& condition) {
  if (condition.kind == TextCondition::Kind::format && !condition.negated)
    return format_dfa(*find_string_format(condition.texts[0]));
  if (const auto known = known_.find(condition); known != known_.end()) return known->second;
  TextDfa compiled = compile(condition);
  return known_[condition] = std::move(compiled);
}

TextDfa TextConditions::compile(const TextCondition& condition) {
  if (condition.negated) return dfa({condition.kind, condition.texts, condition.reading}).complement(budget_);
  if (condition.kind == TextCondition::Kind::listed) return TextDfa::of_texts(condition.texts, budget_);
  try {
    return compile_regex(parse_regex(condition.texts[0], budget_), RegexMatch::anywhere, condition.reading,
                         budget_);
  } catch (const GrammarError& error) {
    throw GrammarError(error.kind(), "at the pattern {}, {}", quote(condition.texts[0]), error.what());
  }
}

const TextDfa& TextConditions::all_of(const std::vector<TextCondition>& conditions) {
  if (conditions.size() == 1) return dfa(conditions[0]);
  if (const auto known = known_lists_.find(conditions); known != known_lists_.end()) return known->second;
  TextDfa all = TextDfa::any_text();
  for (const TextCondition& condition : conditions) all = all.intersection(dfa(condition), budget_);
  return known_lists_[conditions] = std::move(all);
}

void narrow_formats(SchemaShape& shape) {
  const bool has_pattern = std::ranges::any_of(shape.texts, [](const TextCondition& condition) {
    return condition.kind == TextCondition::Kind::pattern && !condition.negated;
  });
  for (TextCondition& condition : shape.texts) {
    if (condition.kind != TextCondition::Kind::format || condition.negated) continue;
    const StringFormat& format = *find_string_format(condition.texts[0]);
    shape.length.most = std::min(shape.length.most, format.max_length);
    if (!format.usual.empty() && !has_pattern) condition.texts[0] = format.usual;
  }
}

}  // namespace infer_dist::text
