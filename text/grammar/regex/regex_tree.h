#pragma once

#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/regex/char_set.h"

// The syntax tree of a regular expression.

namespace infer_dist::text {

// Validators disagree in details, such as whether \w matches "é". The strict reading of a pattern or a schema
// has only the values that all of them accept, and the lenient reading has all that any of them accepts. What
// we write must be in the strict reading, and outside the lenient reading of anything that it must not match.
enum class Reading { strict, lenient };

constexpr Reading opposite(Reading reading) {
  return reading == Reading::strict ? Reading::lenient : Reading::strict;
}

// What one character of a pattern may be.
struct CharClass {
  CharSet strict, lenient;

  const CharSet& in(Reading reading) const { return reading == Reading::strict ? strict : lenient; }
  CharClass operator~() const { return {~lenient, ~strict}; }

  // \w. Only ASCII is certain.
  static CharClass word() {
    const CharSet ascii = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    return {ascii, ascii | CharSet{{0x80, last_code_point}}};
  }
};

struct RegexNode {
  enum class Kind {
    character,
    sequence,
    alternation,
    repetition,
    lookahead,
    negative_lookahead,
    text_start,
    text_end,
    word_boundary
  };

  Kind kind = Kind::sequence;
  std::vector<RegexNode> children;  // one for a repetition or a lookahead
  CharClass characters;
  CountRange times;  // for a repetition
};

}  // namespace infer_dist::text
