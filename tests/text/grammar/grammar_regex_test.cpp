// Regular expressions, where Python's `re` cannot tell. See also end_to_end/text/test_regex.py.

#include "tests/text/grammar/grammar_expectations.h"

namespace infer_dist::text {
namespace {

GrammarSource regex_source(std::string_view pattern) {
  return {{.kind = GrammarSource::Kind::regex}, pattern};
}

TEST(GrammarRegex, MatchesTheWholeTextWithoutQuotes) {
  expect_texts(regex_source(R"("\d+"\n|no)"), {"\"12\"\n", "no"}, {"", " no", "not", R"("12"\n)"});
}

TEST(GrammarRegex, ReadsTheSyntaxOfOtherDialects) {
  expect_texts(regex_source(R"((?<n>\p{Lu}\P{L})\u{e9}\ud83d\ude42[\w-.]x{y}\z)"), {"Ж1é🙂-x{y}"},
               {"ж1é🙂-x{y}"});
}

TEST(GrammarRegex, WritesOnlyWhatEveryDialectMatches) {
  expect_texts(regex_source(R"(\w)"), {"a"}, {"é"});
  expect_texts(regex_source(R"(\W)"), {"-"}, {"é"});
  expect_texts(regex_source(R"(\D)"), {"é"}, {"٣"});
  expect_texts(regex_source(R"(\S)"), {"é"}, {"\u00A0", "\x1C"});
  expect_texts(regex_source(R"([\w\W])"), {"é", "\n"}, {"\xED\xA0\x80"});
  expect_texts(regex_source("."), {"🙂"}, {"\r", "\u2028"});
  expect_texts(regex_source("(?i)[^k]"), {"x"}, {"K", "\u212A"});
  expect_texts(regex_source(R"((?!a$)a\s?)"), {"a "}, {"a", "a\n"});
}

TEST(GrammarRegex, RefusesByConstructAndPlace) {
  using enum GrammarError::Kind;
  expect_refusal(regex_source(R"((a)\1)"), unsupported, "a backreference is not supported, at character 4");
  for (const char* pattern :
       {"(?<=a)b", "a++", "(?>a)", "(?x)a", "[[:alpha:]]", "[]a]", "a{,3}", R"(\Q)", R"(\p{Han})"})
    expect_refusal(regex_source(pattern), unsupported, "is not supported");
  for (const char* pattern :
       {"(a", "a)", "[a", "*a", "a**", "a{3,2}", "[b-a]", "a\\", R"(\x4)", R"(\u{110000})"})
    expect_refusal(regex_source(pattern), invalid, "at character");
  expect_refusal(regex_source("\xFF"), invalid, "UTF-8");
  expect_refusal(regex_source("a^"), invalid, "no value satisfies");
}

TEST(GrammarRegex, RefusesWhatWouldExplode) {
  constexpr auto too_large = GrammarError::Kind::too_large;
  expect_refusal(regex_source("((a{1000}){1000}){1000}"), too_large, "steps");
  expect_refusal(regex_source("(){99999999999999999999}"), too_large, "steps");
  expect_refusal(R"({"pattern":"a[ab]{40}$"})", too_large, R"(at the pattern "a[ab]{40}$")");
  expect_refusal(regex_source(std::string(200, '(')), too_large, "nest");
  // What makes a backtracking matcher explode is harmless here.
  expect_texts(regex_source("(a+)+(a*|b?)*c"), {"aaabc"}, {std::string(100, 'a')});
}

}  // namespace
}  // namespace infer_dist::text
