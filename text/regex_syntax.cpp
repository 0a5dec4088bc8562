#include "text/regex_syntax.h"

#include <algorithm>
#include <array>

#include "text/utf8.h"

namespace infer_dist {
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
    // General categories only: the two engines give scripts different members.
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

RegexConstruct read_regex_class_member(std::string_view rest) {
  // Oniguruma nests and intersects classes.
  if (rest.starts_with("&&")) return {2, false};
  return {1, rest.front() != '['};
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
    // To Oniguruma {,n} is a count, and {n,m}+ and {n}? repeat the repetition.
    const std::string_view after = rest.substr(end + 1, 1);
    const bool exact = rest.substr(0, end).find(',') == std::string_view::npos;
    if (after == "+" || (exact && after == "?")) return {end + 2, false};
    return {end + 1, rest[1] != ','};
  }
  return {1, true};
}

}  // namespace

std::optional<std::string_view> find_unportable_syntax(std::string_view expression) {
  bool in_class = false;
  while (!expression.empty()) {
    const char first = expression.front();
    const RegexConstruct construct = first == '\\' ? read_regex_escape(expression)
                                     : in_class    ? read_regex_class_member(expression)
                                                   : read_regex_operator(expression);
    if (!construct.portable) return expression.substr(0, construct.length);
    // A bracket that comes first in a class is a member of it.
    const size_t opening = expression.starts_with("[]") ? 2 : expression.starts_with("[^]") ? 3 : 0;
    if (first == '[' || first == ']') in_class = first == '[';
    expression.remove_prefix(std::max(construct.length, opening));
  }
  return std::nullopt;
}

}  // namespace infer_dist
