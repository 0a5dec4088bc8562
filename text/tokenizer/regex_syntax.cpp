#include "text/tokenizer/regex_syntax.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

struct RegexConstruct {
  size_t length;
  bool portable;
};

size_t length_through_brace(std::string_view rest) { return std::min(rest.find('}'), rest.size() - 1) + 1; }

RegexConstruct read_regex_escape(std::string_view rest) {
  if (rest.size() < 2) return {1, false};
  const char letter = rest[1];
  if (letter == 'p' || letter == 'P') {
    // Allow only general categories such as \p{L}. The two engines disagree on the members of scripts.
    const std::string_view property = rest.substr(0, length_through_brace(rest));
    return {property.size(), property.size() >= 5 && property.size() <= 6 && property[2] == '{' &&
                                 std::string_view("LMNPSZC").find(property[3]) != std::string_view::npos};
  }
  if (rest.starts_with("\\x{")) return {length_through_brace(rest), true};
  // From \x80 on, Oniguruma means a byte and PCRE2 a character.
  if (letter == 'x') return {2, rest.size() > 2 && rest[2] >= '0' && rest[2] <= '7'};
  const bool is_alphanumeric =
      (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
  return {1 + first_character_length(rest.substr(1)),
          !is_alphanumeric || std::string_view("sSdDfnrtAz").find(letter) != std::string_view::npos};
}

RegexConstruct read_regex_class_member(std::string_view rest, bool nested) {
  // Reject set operations, which only Oniguruma has. A nested class must be a plain list, with no range next
  // to its brackets.
  for (const std::string_view pair : {"&&", "[^", "[:", "[]", "[-", "-["}) {
    if (rest.starts_with(pair)) return {2, false};
  }
  if (nested && (rest.starts_with("-]") || rest.starts_with("]-"))) return {2, false};
  return {1, true};
}

RegexConstruct read_regex_operator(std::string_view rest) {
  if (rest.starts_with("(?") || rest.starts_with("(*")) {
    constexpr std::array<std::string_view, 7> groups = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    const bool known =
        std::ranges::any_of(groups, [&](std::string_view group) { return rest.starts_with(group); });
    return {3, known};
  }
  if (rest.front() == '{') {
    const size_t end = rest.find_first_not_of("0123456789,", 1);
    if (end == std::string_view::npos || rest[end] != '}') return {1, true};
    // Oniguruma reads {,n} as a count, and {n,m}+ and {n}? as repeating the repetition. PCRE2 does not.
    const std::string_view after = rest.substr(end + 1, 1);
    const bool exact = rest.substr(0, end).find(',') == std::string_view::npos;
    if (after == "+" || (exact && after == "?")) return {end + 2, false};
    return {end + 1, rest[1] != ','};
  }
  return {1, true};
}

}  // namespace

std::string to_pcre2_syntax(std::string_view expression) {
  std::string translated;
  int classes = 0;  // the depth of open character classes
  for (std::string_view rest = expression; !rest.empty();) {
    const char first = rest.front();
    const RegexConstruct construct = first == '\\' ? read_regex_escape(rest)
                                     : classes > 0 ? read_regex_class_member(rest, classes > 1)
                                                   : read_regex_operator(rest);
    if (!construct.portable) {
      throw InputError("tokenizer.json: {} is not supported in the regular expression {}",
                       quote(repair_utf8(rest.substr(0, construct.length))), quote(expression));
    }
    // A "]" at the very start of a class is a literal member.
    const size_t opening = rest.starts_with("[]") ? 2 : rest.starts_with("[^]") ? 3 : 0;
    const std::string_view piece = rest.substr(0, std::max(construct.length, opening));
    if (first == '[') ++classes;
    const bool inner_bracket = (first == '[' || first == ']') && classes > 1;
    if (first == ']' && classes > 0) --classes;
    // Flatten a nested class by replacing its brackets with \E, which matches nothing but keeps its
    // neighbours apart.
    translated += inner_bracket ? "\\E" : piece;
    rest.remove_prefix(piece.size());
  }
  return translated;
}

}  // namespace infer_dist::text
