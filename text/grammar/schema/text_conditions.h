#pragma once

#include <map>
#include <vector>

#include "text/grammar/regex/text_dfa.h"
#include "text/grammar/schema/schema_shape.h"

namespace infer_dist::text {

// Compiles the conditions on strings into DFAs, each only once. The results live as long as it does.
class TextConditions {
 public:
  explicit TextConditions(GrammarBudget& budget) : budget_(budget) {}

  const TextDfa& dfa(const TextCondition& condition);
  const TextDfa& pattern(std::string_view regex, Reading reading, bool negated = false) {
    return dfa({TextCondition::Kind::pattern, {regex}, reading, negated});
  }
  // The texts that meet all of the conditions.
  const TextDfa& all_of(const std::vector<TextCondition>& conditions);

 private:
  TextDfa compile(const TextCondition& condition);

  GrammarBudget& budget_;
  std::map<TextCondition, TextDfa> known_;
  std::map<std::vector<TextCondition>, TextDfa> known_lists_;
};

// Narrows a shape's strings to those that we write for its formats. See StringFormat.
void narrow_formats(SchemaShape& shape);

}  // namespace infer_dist::text
