#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/regex/regex_tree.h"

namespace infer_dist::text {

// The lexical half of the regex parser: a place in the pattern, and readers for the constructs that stand for
// one character. All errors are GrammarErrors.
class RegexScanner {
 public:
  RegexScanner(std::string_view pattern, GrammarBudget& budget);

  std::string_view rest() const { return rest_; }
  void skip(size_t bytes) { rest_.remove_prefix(bytes); }
  // Skips `text` if it comes next.
  bool take(std::string_view text);
  // Reads a literal, an escape, or a class in brackets.
  CharClass read_class(bool ignores_case);

  [[noreturn]] void malformed(std::string_view problem) const;
  [[noreturn]] void unsupported(std::string_view construct) const;

 private:
  CharClass read_brackets(bool ignores_case);
  // Reads \d, \p{L} and the like, if one comes next.
  std::optional<CharClass> read_named_class();
  char32_t read_character();
  char32_t read_escape();
  char32_t read_hex(size_t digits);
  int64_t place() const;

  std::string_view pattern_, rest_;
  GrammarBudget& budget_;
};

}  // namespace infer_dist::text
