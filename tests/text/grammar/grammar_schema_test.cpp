// What a schema allows, where an outside validator cannot tell. See also end_to_end/text/test_grammar.py.

#include "tests/text/grammar/grammar_expectations.h"

namespace infer_dist::text {
namespace {

Grammar compile_schema(std::string_view schema) { return GrammarSource{.json = schema}.compile(~Alphabet()); }

// `count` copies of a pattern, with the index for each `@` and the next index for each `%`.
std::string numbered_list(int count, std::string_view pattern) {
  std::string list;
  for (int index = 0; index < count; ++index) {
    if (index > 0) list += ',';
    for (const char letter : pattern) {
      list +=
          letter == '@' || letter == '%' ? std::to_string(index + (letter == '%')) : std::string(1, letter);
    }
  }
  return list;
}

TEST(GrammarSchema, StringsAreUnicode) {
  expect_texts(
      R"({"type":"string","maxLength":1})",
      {R"("")", R"("🙂")", R"("\ud83d\uDE42")", R"("\u00e9")", R"("\/")", "\"\x7F\"", "\"\xF4\x8F\xBF\xBF\""},
      {R"("ab")", R"("\ud83d")", R"("\ude42")", R"("\ud83d\u0041")", R"("\x")", "\"\n\"", "\"\xC3\"",
       "\"\xC0\x80\"", "\"\xE0\x80\x80\"", "\"\xED\xA0\x80\"", "\"\xF4\x90\x80\x80\""});
}

TEST(GrammarSchema, WhiteSpaceIsBounded) {
  const std::string indent(32, ' ');
  expect_texts(
      "{}", {"\n\n[ 1, {\"a\": 2 } ]", "[\n" + indent + "1,\n\t2\n]", "{ }"},
      {"\n\n\n1", "1 ", "[  1]", "[\n\n1]", "[\n " + indent + "1]", "[1 ,2]", "[1,]", "{\"a\":\n2}"});
}

TEST(GrammarSchema, NumbersStayInBoundsWhenRounded) {
  expect_texts(R"({"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1})",
               {"0.000000000000000001", "0.9999999999999999", "0.50"},
               {"0", "0.0", "1", "0.99999999999999999", "5e-1", "0.", ".5", "-0.5"});
  expect_texts(R"({"type":"number","minimum":-0.1,"maximum":0.3})", {"-0.1", "0.3", "0", "-0.05"},
               {"-0.11", "0.300000000000000001", "-0"});
  expect_texts(R"({"type":"integer","minimum":9007199254740993,"maximum":1e300})",
               {"9007199254740993", "9223372036854775807"}, {"9007199254740992", "9223372036854775808"});
  expect_texts(R"({"type":"number"})", {"-1.5E+10", "0e7"}, {"1e100", "01", "1.e1", "+1", "NaN"});
}

TEST(GrammarSchema, PropertiesKeepTheirOrder) {
  expect_texts(R"({"properties":{"b":{},"a":{},"c":{}},"required":["a"]})",
               {R"({"b":1,"a":2,"c":3})", R"({"a":2})"},
               {R"({"a":2,"b":1})", R"({"b":1,"c":3})", R"({"a":2,"a":2})", R"({"a":2,"d":4})", "{}"});
}

TEST(GrammarSchema, OtherKeysCannotSpellAListedOne) {
  expect_texts(R"({"properties":{"a/":{"type":"null"},"é\"":false},"additionalProperties":true})",
               {R"({"a/":null,"a":1,"a//":1,"":1,"é":1,"è\"":1,"é\n":1})"},
               {R"({"a/":1})", R"({"a\/":1})", R"({"\u0061/":1})", R"({"é\"":1})"});
}

TEST(GrammarSchema, ReferencesAreJsonPointers) {
  expect_texts(R"({"$defs":{"a/~ b":[0,{"const":7}],"unused":{"pattern":"("}},"$ref":"#/$defs/a~1~0%20b/1"})",
               {"7"}, {"0"});
}

TEST(GrammarSchema, RefusesByNameAndPath) {
  using enum GrammarError::Kind;
  expect_refusal(R"({"properties":{"a":{"anyOf":[{},{"maxContains":1}]}}})", unsupported,
                 R"("maxContains" at "#/properties/a/anyOf/1/maxContains")");
  expect_refusal(R"({"items":{"pattern":"[a"}})", invalid, R"("#/items/pattern": a [ is not closed)");
  expect_refusal(R"({"$ref":"other.json"})", unsupported, "other.json");
  expect_refusal(R"({"$ref":"#/$defs/a"})", invalid, "leads nowhere");
  expect_refusal(R"({"anyOf":[{"$ref":"#"}]})", invalid, "refers to itself");
  expect_refusal(R"({"type":"str"})", invalid, R"("#/type" must be)");
  expect_refusal(R"({"maxItems":-1})", invalid, R"("#/maxItems" must be)");
  expect_refusal(R"({"required":"a"})", invalid, R"("#/required" must be a list)");
  expect_refusal(R"({"items":1})", invalid, R"("#/items" must be a schema)");
  expect_refusal("{", invalid, "not JSON");
}

TEST(GrammarSchema, RefusesWhatNothingSatisfies) {
  for (const char* schema :
       {"false", R"({"enum":[]})", R"({"type":"string","enum":[1]})", R"({"const":1,"enum":[2]})",
        R"({"type":"string","minLength":3,"maxLength":2})",
        R"({"type":"integer","minimum":0.2,"maximum":0.8})", R"({"type":"array","items":false,"minItems":1})",
        R"({"type":"object","required":["a"],"additionalProperties":false})",
        R"({"type":"object","properties":{"next":{"$ref":"#"}},"required":["next"]})"}) {
    expect_refusal(schema, GrammarError::Kind::invalid, "no value satisfies");
  }
}

TEST(GrammarSchema, RefusesWhatIsTooLarge) {
  constexpr auto too_large = GrammarError::Kind::too_large;
  const auto with_definitions = [](int count, std::string_view pattern) {
    return fmt::format(R"({{"$ref":"#/$defs/0","$defs":{{{},"{}":{{}}}}}})", numbered_list(count, pattern),
                       count);
  };
  expect_refusal(std::string(200, '[') + std::string(200, ']'), too_large, "nests");
  expect_refusal(R"({"title":")" + std::string(1 << 20, 'a') + "\"}", too_large, "longer");
  expect_refusal(with_definitions(1000, R"("@":{"$ref":"#/$defs/%"})"), too_large, "nest more");
  expect_refusal(with_definitions(40, R"("@":{"anyOf":[{"$ref":"#/$defs/%"},{"$ref":"#/$defs/%"}]})"),
                 too_large, "alternatives");
  expect_refusal(R"({"const":1,"not":{"$ref":"#"}})", too_large, "conditions nest");
  expect_refusal("{\"prefixItems\":[" + numbered_list(30'000, R"({"maximum":@.123456789})") + "]}", too_large,
                 "steps");
  EXPECT_NO_THROW(
      compile_schema(with_definitions(5000, R"("@":{"items":{"$ref":"#/$defs/%"},"type":"array"})")));
  EXPECT_NO_THROW(compile_schema("{\"enum\":[" + numbered_list(20'000, R"("the label of class @")") + "]}"));
}

}  // namespace
}  // namespace infer_dist::text
