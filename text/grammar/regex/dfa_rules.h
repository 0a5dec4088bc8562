#pragma once

#include <map>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/regex/text_dfa.h"

namespace infer_dist::text {

// Turns DFAs over code points into grammar rules over bytes. The builder must outlive it.
class DfaRules {
 public:
  using Position = Grammar::Position;
  // `json` is a quoted string with only the escapes that JSON needs, so that each text has one spelling.
  enum class Spelling { plain, json };

  DfaRules(GrammarBuilder& builder, Spelling spelling) : builder_(builder), spelling_(spelling) {}

  // A rule for the texts of `dfa` whose length in code points is within `length`.
  Position add_rule(const TextDfa& dfa, CountRange length = {});

 private:
  Position add_rule_up_to(const TextDfa& dfa, int32_t max_length);
  // Drops the characters that have no spelling, or that are better not offered.
  void drop_unspelled(TextDfa::State& state) const;
  // The characters whose bytes are all in the tokenizer's alphabet.
  CharSet writable() const;
  // These return a rule for one character.
  Position character_rule(const CharSet& characters);
  Position multibyte_rule(const CharSet& characters);
  // Adds one byte of a UTF-8 sequence, and the `tail` bytes after it. The byte has `values` values from
  // `first_byte` up, the first of which begins code point `base`.
  void add_utf8(Position from, const CharSet& characters, char32_t base, int first_byte, int values,
                int tail);

  GrammarBuilder& builder_;
  Spelling spelling_;
  std::map<CharSet, Position> character_rules_, multibyte_rules_;
  std::vector<Position> tails_;  // entry n ends the rule after any n continuation bytes
};

}  // namespace infer_dist::text
