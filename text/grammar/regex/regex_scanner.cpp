#include "text/grammar/regex/regex_scanner.h"

#include <charconv>
#include <string>
#include <utility>

#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// Only ASCII letters are certain to match their other case. Unicode's case folding also links other letters
// with each other, and some with ASCII letters, such as the Kelvin sign with k.
CharClass with_both_cases(const CharClass& characters) {
  const auto fold = [](const CharSet& set) {
    std::vector<CharSet::Range> letters;
    for (char32_t upper = 'A', lower = 'a'; upper <= 'Z'; ++upper, ++lower) {
      if (set.contains(upper) || set.contains(lower))
        letters.insert(letters.end(), {{upper, upper}, {lower, lower}});
    }
    return set | CharSet(std::move(letters));
  };
  const CharSet others = {{0x130, 0x131}, {0x17F, 0x17F}, {0x212A, 0x212A}};
  CharSet lenient = characters.lenient;
  if (lenient.overlaps(0x80, last_code_point))
    lenient = lenient | CharSet{{'i', 'i'}, {'k', 'k'}, {'s', 's'}, {0x80, last_code_point}};
  lenient = fold(lenient);
  return {fold(characters.strict), lenient.overlaps('i', 's') ? lenient | others : lenient};
}

CharClass space_class() {
  const CharSet ascii = {{'\t', '\r'}, {' ', ' '}};
  return {ascii, ascii | CharSet{{0x1C, 0x1F},
                                 {0x85, 0x85},
                                 {0xA0, 0xA0},
                                 {0x1680, 0x1680},
                                 {0x180E, 0x180E},
                                 {0x2000, 0x200A},
                                 {0x2028, 0x2029},
                                 {0x202F, 0x202F},
                                 {0x205F, 0x205F},
                                 {0x3000, 0x3000},
                                 {0xFEFF, 0xFEFF}}};
}

}  // namespace

RegexScanner::RegexScanner(std::string_view pattern, GrammarBudget& budget)
    : pattern_(pattern), rest_(pattern), budget_(budget) {
  if (!is_valid_utf8(pattern)) throw GrammarError(GrammarError::Kind::invalid, "it is not valid UTF-8");
}

bool RegexScanner::take(std::string_view text) {
  const bool found = rest_.starts_with(text);
  if (found) skip(text.size());
  return found;
}

CharClass RegexScanner::read_class(bool ignores_case) {
  if (take("[")) return read_brackets(ignores_case);
  if (ignores_case && rest_.starts_with("\\P")) unsupported("\\P under the flag i");
  std::optional<CharClass> found = read_named_class();
  if (!found) {
    const char32_t character = read_character();
    found = CharClass{{{character, character}}, {{character, character}}};
  }
  return ignores_case ? with_both_cases(*found) : *found;
}

CharClass RegexScanner::read_brackets(bool ignores_case) {
  const bool negated = take("^");
  if (rest_.starts_with(']')) unsupported("a class that begins with ] (write \\] or [\\s\\S])");
  std::vector<CharSet::Range> strict, lenient;
  std::string letters;  // of the named classes so far
  while (!take("]")) {
    if (rest_.empty()) malformed("a [ is not closed");
    if (rest_.starts_with("[:") && rest_.substr(0, 12).find(":]") != rest_.npos) unsupported("a POSIX class");
    if (rest_.starts_with("&&")) unsupported("&& in a class");
    if (ignores_case && rest_.starts_with("\\P")) unsupported("\\P under the flag i");
    budget_.spend(1);
    const std::string_view before = rest_;
    if (const std::optional<CharClass> named = read_named_class()) {
      strict.insert(strict.end(), named->strict.ranges().begin(), named->strict.ranges().end());
      lenient.insert(lenient.end(), named->lenient.ranges().begin(), named->lenient.ranges().end());
      // A pair such as [\w\W] is any character, whatever \w means.
      const char letter = before[1], other_case = static_cast<char>(letter ^ 0x20);
      if (letters.find(other_case) != letters.npos) strict.push_back({0, last_code_point});
      if (letter != 'p' && letter != 'P' && letters.find(letter) == letters.npos) letters += letter;
      continue;
    }
    const char32_t low = read_character();
    char32_t high = low;
    if (rest_.size() > 1 && rest_[0] == '-' && rest_[1] != ']') {
      // Before a named class, as in [a-\d], the hyphen stands for itself.
      const bool before_class =
          rest_.size() > 2 && rest_[1] == '\\' && std::string_view("dDsSwWpP").find(rest_[2]) != rest_.npos;
      if (!before_class && take("-")) high = read_character();
    }
    if (high < low) malformed("a range runs backwards");
    strict.push_back({low, high});
    lenient.push_back({low, high});
  }
  CharClass characters{CharSet(std::move(strict)), CharSet(std::move(lenient))};
  if (ignores_case) characters = with_both_cases(characters);
  return negated ? ~characters : characters;
}

std::optional<CharClass> RegexScanner::read_named_class() {
  if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
  const char letter = rest_[1];
  CharClass named;
  if (take("\\d") || take("\\D")) {
    static const CharSet digits = CharSet::category("Nd");
    named = {{{'0', '9'}}, digits};
  } else if (take("\\w") || take("\\W")) {
    named = CharClass::word();
  } else if (take("\\s") || take("\\S")) {
    named = space_class();
  } else if (take("\\p{") || take("\\P{")) {
    const std::string_view name = rest_.substr(0, rest_.find('}'));
    named.strict = named.lenient = CharSet::category(name);
    if (named.strict.empty()) unsupported("a Unicode property that is no general category");
    skip(name.size());
    if (!take("}")) malformed("a { is not closed");
  } else {
    return std::nullopt;
  }
  budget_.spend(named.lenient.ranges().size());
  return letter < 'a' ? ~named : named;
}

char32_t RegexScanner::read_character() {
  if (take("\\")) return read_escape();
  const char32_t character = first_code_point(rest_);
  skip(first_character_length(rest_));
  return character;
}

char32_t RegexScanner::read_escape() {
  if (rest_.empty()) malformed("a backslash ends the pattern");
  const char32_t letter = first_code_point(rest_);
  if (letter == 'k' || (letter >= '1' && letter <= '9')) unsupported("a backreference");
  skip(first_character_length(rest_));
  switch (letter) {
    case 'b': return '\b';  // only in brackets; the parser takes it elsewhere
    case 't': return '\t';
    case 'n': return '\n';
    case 'v': return '\v';
    case 'f': return '\f';
    case 'r': return '\r';
    case '0':
      if (rest_.find_first_of("0123456789") == 0) unsupported("an octal escape");
      return 0;
    case 'x': return read_hex(2);
    case 'U': return read_hex(8);
    case 'u': {
      const char32_t unit = read_hex(4);
      if (unit < 0xD800 || unit > 0xDBFF || !take("\\u")) return unit;
      const char32_t low_half = read_hex(4);
      if (low_half < 0xDC00 || low_half > 0xDFFF) malformed("a surrogate lacks its other half");
      return 0x10000 + ((unit - 0xD800) << 10) + (low_half - 0xDC00);
    }
    default:
      if (letter != '_' && CharClass::word().strict.contains(letter))
        unsupported(fmt::format("the escape \\{}", static_cast<char>(letter)));
      return letter;
  }
}

char32_t RegexScanner::read_hex(size_t digits) {
  const bool braced = take("{");
  const std::string_view text = rest_.substr(0, braced ? rest_.find('}') : digits);
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end != text.data() + text.size() || value > last_code_point ||
      (!braced && text.size() < digits)) {
    malformed("an escape has no valid hexadecimal code");
  }
  skip(text.size());
  if (braced && !take("}")) malformed("a { is not closed");
  return value;
}

int64_t RegexScanner::place() const {
  return count_characters(pattern_.substr(0, pattern_.size() - rest_.size()));
}

void RegexScanner::malformed(std::string_view problem) const {
  throw GrammarError(GrammarError::Kind::invalid, "{} at character {} of {}", problem, place(),
                     quote(pattern_));
}

void RegexScanner::unsupported(std::string_view construct) const {
  throw GrammarError(GrammarError::Kind::unsupported, "{} is not supported, at character {} of {}", construct,
                     place(), quote(pattern_));
}

}  // namespace infer_dist::text
