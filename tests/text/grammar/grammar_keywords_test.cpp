// That the keywords which narrow what is written still allow the natural values. An outside validator checks
// that they allow no invalid ones, in end_to_end/text/test_schemas.py.

#include "tests/text/grammar/grammar_expectations.h"

namespace infer_dist::text {
namespace {

TEST(GrammarKeywords, AnnotationsAndUnknownWordsAreIgnored) {
  expect_texts(R"({"type":"string","x-order":1,"format":"colour","id":"a","nullable":true,"extends":5})",
               {R"("any")"}, {"null"});
}

TEST(GrammarKeywords, PatternsSearchAndKeepLengths) {
  expect_texts(R"({"pattern":"b\"","type":"string"})", {R"("ab\"\né")"}, {R"("b")", R"("b\"\u0001")"});
  expect_texts(R"({"pattern":"^(é+|b+cd)$","minLength":2,"maxLength":4})", {R"("éé")", R"("bbcd")", "1"},
               {R"("é")", R"("bbbcd")"});
  expect_texts(R"({"enum":["ab","cd",1],"pattern":"^a"})", {R"("ab")", "1"}, {R"("cd")"});
}

TEST(GrammarKeywords, AUriIsAWebAddressUnlessTheSchemaSaysMore) {
  expect_texts(R"({"format":"uri"})", {R"("https://a-b.org:8080/x%20y?q=1#top")"}, {R"("urn:a")"});
  expect_texts(R"({"format":"uri","pattern":"^s3"})", {R"("s3://bucket/key")"}, {R"("s3 b")"});
  expect_texts(R"({"format":"uri","enum":["urn:a","a b"]})", {R"("urn:a")"}, {R"("a b")"});
}

TEST(GrammarKeywords, Multiples) {
  expect_texts(R"({"type":"integer","multipleOf":7,"minimum":-14,"maximum":1001})",
               {"-14", "0", "994", "1001"}, {"-21", "8", "1008"});
  expect_texts(R"({"multipleOf":0.25})", {"3", "-0.75", "1.50"}, {"0.3", "1e1"});
  expect_texts(R"({"type":"integer","multipleOf":1000000})", {"25000000"}, {"2500000"});
  expect_refusal(R"({"multipleOf":0.01})", GrammarError::Kind::unsupported, R"(0.01 at "#/multipleOf")");
}

TEST(GrammarKeywords, OneOfLeavesOutWhatTwoAlternativesShare) {
  expect_texts(R"({"oneOf":[{"multipleOf":3},{"multipleOf":5}]})", {"9", "10"}, {"15", "7", "null"});
  expect_texts(R"({"oneOf":[{"type":"integer"},{"type":"number"}]})", {"1.5"}, {"1", "1.0"});
  expect_texts(R"({"oneOf":[{"enum":["a","b"]},{"type":"string"}]})", {R"("ab")"}, {R"("a")"});
  expect_texts(R"({"properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]})",
               {R"({"a":1})", R"({"b":1})"}, {R"({"a":1,"b":1})", "{}"});
  expect_texts(R"({"type":"array","oneOf":[{"items":{"type":"string"}},{"items":{"type":"null"}}]})",
               {R"(["a","b"])", "[null]"}, {"[]"});
}

TEST(GrammarKeywords, Conditions) {
  expect_texts(R"({"type":"string","not":{"pattern":"^x"}})", {R"("ax")"}, {R"("xa")"});
  expect_texts(R"({"properties":{"kind":{"enum":[1,2]},"n":{}},"required":["kind"],
                   "if":{"properties":{"kind":{"const":1}}},"then":{"required":["n"]}})",
               {R"({"kind":1,"n":0})", R"({"kind":2})", R"({"kind":2,"n":0})"}, {R"({"kind":1})"});
  expect_texts(R"({"properties":{"a":{},"b":{}},"dependentRequired":{"a":["b"]}})",
               {"{}", R"({"b":1})", R"({"a":1,"b":1})", "5"}, {R"({"a":1})"});
  expect_texts(R"({"contains":{"const":1}})", {"[1,2]"}, {"[]", "[2]"});
  expect_texts(R"({"allOf":[{"properties":{"a":{}}}],"required":["b"],"unevaluatedProperties":{"const":2}})",
               {R"({"b":2,"a":1,"c":2})"}, {R"({"b":1})"});
  expect_texts(R"({"enum":[[1],["a"]],"items":{"type":"string"}})", {R"(["a"])"}, {"[1]"});
}

TEST(GrammarKeywords, KeysByPattern) {
  expect_texts(
      R"({"properties":{"xa":{"maximum":5}},"patternProperties":{"^x":{"type":"integer"},"y$":{"minimum":3}}})",
      {R"({"xa":5,"xy":3,"x":0,"y":"s"})"}, {R"({"xa":"s"})", R"({"xa":6})", R"({"xy":2})", R"({"z":1})"});
  expect_texts(R"({"propertyNames":{"enum":["a","b"]}})", {R"({"b":1,"a":2})"}, {R"({"c":1})"});
}

TEST(GrammarKeywords, PropertyCounts) {
  expect_texts(R"({"properties":{"a":{},"b":{},"c":{},"d":false},"minProperties":2,"maxProperties":2})",
               {R"({"a":1,"c":1})", R"({"b":1,"c":1})"}, {R"({"c":1})", R"({"a":1,"b":1,"c":1})"});
  expect_texts(R"({"minProperties":2})", {R"({"k1":1,"k2":{"k1":1}})"}, {R"({"k":1})", R"({"k":1,"k":2})"});
  expect_texts(R"({"properties":{"a":{}},"minProperties":2})", {R"({"a":1,"b":1})"}, {R"({"a":1})"});
}

TEST(GrammarKeywords, UniqueItemsDifferInValue) {
  expect_texts(R"({"uniqueItems":true})", {R"(["a", "ab", "a,", 1, 12, 1.5, 1.05, [1,1], {"a":1}, {"a":2}])"},
               {R"(["a","b", "a" ])", R"(["a","\u0061"])", "[1,1.0]", "[1.5,1.50]", "[10,1e1]", "[[1],[ 1]]",
                "[0.1,0.10000000000000001]", R"([{"a":1,"b":2},{"b":2,"a":1}])"});
  expect_texts(
      R"({"uniqueItems":true,"items":{"anyOf":[{"properties":{"a":{},"b":{}}},{"properties":{"b":{},"a":{}}}]}})",
      {R"([{"a":1,"b":2}])"}, {R"([{"a":1,"b":2},{"b":2,"a":1}])"});
  expect_texts(R"({"anyOf":[{"uniqueItems":true},{"items":{"const":1}}]})", {"[1,1]", "[1,2]"}, {"[2,2]"});
  expect_refusal(R"({"uniqueItems":true,"items":{"enum":[1,1.0,2]},"minItems":3})",
                 GrammarError::Kind::unsupported, "needs 3 different items, but only 2");
}

TEST(GrammarKeywords, OlderDrafts) {
  expect_texts(R"({"minimum":1,"exclusiveMinimum":true,"maximum":3,"exclusiveMaximum":false})", {"2", "3"},
               {"1"});
  expect_texts(R"({"items":[{"const":1}],"additionalItems":{"const":2}})", {"[1,2,2]"}, {"[2]", "[1,1]"});
  expect_texts(R"({"properties":{"a":{"type":"any","required":true}}})", {R"({"a":1})"}, {"{}"});
  // Draft 4 has no const, so both alternatives hold for any value.
  expect_refusal(R"({"$schema":"http://json-schema.org/draft-04/schema#","oneOf":[{"const":1},{"const":2}]})",
                 GrammarError::Kind::invalid, "no value satisfies");
}

TEST(GrammarKeywords, ReferencesFollowIds) {
  expect_texts(
      R"({"$id":"http://example.com/a/root.json","prefixItems":[{"$ref":"../b.json"},{"$ref":"#two"}],
                   "$defs":{"n":{"$anchor":"two","const":2},
                            "b":{"$id":"/b.json","$ref":"#/$defs/n","$defs":{"n":{"const":1}}}}})",
      {"[1,2]"}, {"[2]", "[1,1]"});
}

}  // namespace
}  // namespace infer_dist::text
