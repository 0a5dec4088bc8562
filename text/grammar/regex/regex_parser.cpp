#include "text/grammar/regex/regex_parser.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/regex/regex_scanner.h"

namespace infer_dist::text {
namespace {

class RegexParser {
 public:
  RegexParser(std::string_view pattern, GrammarBudget& budget) : scanner_(pattern, budget), budget_(budget) {}

  RegexNode parse() {
    // Flags for the whole pattern, as in (?i)yes|no.
    const std::string_view pattern = scanner_.rest();
    const size_t flags_end = pattern.find_first_not_of("is", 2);
    if (pattern.starts_with("(?") && flags_end > 2 && flags_end != pattern.npos &&
        pattern[flags_end] == ')') {
      scanner_.skip(2);
      read_flags();
      scanner_.skip(1);
    }
    RegexNode root = read_alternation();
    if (!scanner_.rest().empty()) scanner_.malformed("a ) closes nothing");
    return root;
  }

 private:
  using Kind = RegexNode::Kind;
  struct Flags {
    bool ignores_case = false;
    bool dot_matches_newline = false;
  };

  static RegexNode wrap(Kind kind, RegexNode child) {
    RegexNode parent{kind};
    parent.children.push_back(std::move(child));
    return parent;
  }

  void read_flags() {
    while (true) {
      if (scanner_.take("i")) {
        flags_.ignores_case = true;
      } else if (scanner_.take("s")) {
        flags_.dot_matches_newline = true;
      } else {
        return;
      }
    }
  }

  RegexNode read_alternation() {
    RegexNode alternation{Kind::alternation};
    do {
      budget_.spend(4);
      RegexNode& sequence = alternation.children.emplace_back();
      while (!scanner_.rest().empty() && scanner_.rest()[0] != '|' && scanner_.rest()[0] != ')')
        sequence.children.push_back(read_term());
    } while (scanner_.take("|"));
    return alternation;
  }

  RegexNode read_term() {
    budget_.spend(8);
    if (read_quantifier()) scanner_.malformed("a quantifier has nothing to repeat");
    RegexNode atom = read_atom();
    const std::optional<CountRange> times = read_quantifier();
    if (!times) return atom;
    if (scanner_.rest().starts_with('+')) scanner_.unsupported("a possessive quantifier");
    scanner_.take("?");  // a lazy quantifier matches the same texts
    RegexNode repetition = wrap(Kind::repetition, std::move(atom));
    repetition.times = *times;
    return repetition;
  }

  std::optional<CountRange> read_quantifier() {
    if (scanner_.take("*")) return CountRange{};
    if (scanner_.take("+")) return CountRange{.least = 1};
    if (scanner_.take("?")) return CountRange{.most = 1};
    // A brace that begins no {n}, {n,} or {n,m} stands for itself.
    const std::string_view rest = scanner_.rest();
    if (!rest.starts_with('{')) return std::nullopt;
    const size_t close = rest.find_first_not_of("0123456789,", 1);
    if (close == 1 || close == rest.npos || rest[close] != '}') return std::nullopt;
    const std::string_view counts = rest.substr(1, close - 1);
    const size_t comma = counts.find(',');
    if (comma != counts.rfind(',')) return std::nullopt;
    if (comma == 0) scanner_.unsupported("{,n} (write {0,n})");
    const auto number = [](std::string_view digits) {
      int64_t value = 0;
      for (const char digit : digits)
        value = std::min<int64_t>(10 * value + (digit - '0'), CountRange::unlimited - 1);
      return static_cast<int32_t>(value);
    };
    CountRange times{.least = number(counts.substr(0, comma))};
    if (comma == counts.npos) {
      times.most = times.least;
    } else if (comma + 1 < counts.size()) {
      times.most = number(counts.substr(comma + 1));
    }
    if (times.empty()) scanner_.malformed("a quantifier's minimum exceeds its maximum");
    scanner_.skip(close + 1);
    return times;
  }

  RegexNode read_atom() {
    if (scanner_.take("(")) return read_group();
    if (scanner_.take("^") || scanner_.take("\\A")) return {Kind::text_start};
    if (scanner_.take("$") || scanner_.take("\\Z") || scanner_.take("\\z")) return {Kind::text_end};
    if (scanner_.take("\\b")) return {Kind::word_boundary};
    if (!scanner_.take(".")) return {Kind::character, {}, scanner_.read_class(flags_.ignores_case)};
    const CharClass line_end = {{{'\n', '\n'}}, {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}};
    return {Kind::character, {}, flags_.dot_matches_newline ? ~CharClass() : ~line_end};
  }

  RegexNode read_group() {
    if (++depth_ > max_grammar_nesting) {
      throw GrammarError(GrammarError::Kind::too_large, "its groups nest more than {} deep",
                         max_grammar_nesting);
    }
    const Flags outer_flags = flags_;
    Kind kind = Kind::sequence;
    if (scanner_.take("?=")) {
      kind = Kind::lookahead;
    } else if (scanner_.take("?!")) {
      kind = Kind::negative_lookahead;
    } else if (scanner_.rest().starts_with("?<=") || scanner_.rest().starts_with("?<!")) {
      scanner_.unsupported("a lookbehind");
    } else if (scanner_.take("?<") || scanner_.take("?P<")) {
      const size_t name_end = scanner_.rest().find('>');
      if (name_end == std::string_view::npos) scanner_.malformed("a group's name is not closed");
      scanner_.skip(name_end + 1);
    } else if (scanner_.take("?")) {
      read_flags();
      if (!scanner_.take(":")) scanner_.unsupported("this kind of group or flag");
    }
    RegexNode group = wrap(kind, read_alternation());
    if (!scanner_.take(")")) scanner_.malformed("a ( is not closed");
    flags_ = outer_flags;
    --depth_;
    return group;
  }

  RegexScanner scanner_;
  GrammarBudget& budget_;
  Flags flags_;
  int64_t depth_ = 0;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern, GrammarBudget& budget) {
  return RegexParser(pattern, budget).parse();
}

}  // namespace infer_dist::text
