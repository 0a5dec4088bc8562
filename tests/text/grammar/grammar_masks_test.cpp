#include <gmock/gmock.h>

#include <array>
#include <set>

#include "tests/support/errors.h"
#include "tests/text/fixtures.h"
#include "tests/text/grammar/grammar_rig.h"

namespace infer_dist::text {
namespace {

using Reasoning = GrammarSource::Reasoning;

GrammarRig json_rig(const std::string& family, int32_t extra_tokens = 0,
                    int64_t cache_bytes = GrammarCompiler::default_cache_bytes) {
  return {with_json_tokens(read_tokenizer_fixture(family + ".json")),
          family == "llama3" ? "<|eot_id|>" : "</s>", extra_tokens, cache_bytes};
}

GrammarSource choices(std::string_view json, int32_t starts_text = 0) {
  return {{.kind = GrammarSource::Kind::choice, .starts_text = starts_text}, json};
}

GrammarSource after_reasoning(const GrammarRig& rig, GrammarSource source, Reasoning reasoning) {
  source.settings.reasoning = reasoning;
  source.settings.open_token = rig.tokenizer.find_token("<think>").value();
  source.settings.close_token = rig.tokenizer.find_token("</think>").value();
  return source;
}

GrammarSource after_spelled_reasoning(GrammarSource source, Reasoning reasoning) {
  source.settings.reasoning = reasoning;
  source.open_text = "<t>";
  source.close_text = "</t>";
  return source;
}

TEST(GrammarMasks, EqualTryingEachToken) {
  Dice dice(1);
  for (const char* family : {"llama3", "llama2", "unusual"}) {
    GrammarRig rig = json_rig(family, 7);
    std::vector<GrammarSource> sources = {choices(R"([" the", "the", "", "a\"", "name"])", 1)};
    sources.push_back(after_reasoning(rig, sources[0], Reasoning::may_open));
    sources.push_back(after_reasoning(rig, sources[0], Reasoning::open));
    if (family != std::string_view("unusual")) {
      sources.push_back(after_spelled_reasoning(sources[0], Reasoning::may_open));
      for (const std::string_view schema : sample_schemas) sources.push_back({{.starts_text = 1}, schema});
    }
    for (const GrammarSource& source : sources) {
      for (int steps = 0; steps < 60;) {
        const std::vector<int32_t> tokens = rig.walk(source, dice, 20);
        for (size_t length = 0; length < tokens.size(); ++length, ++steps) {
          const std::span<const int32_t> before(tokens.data(), length);
          ASSERT_EQ(*rig.after(source, before)->allowed(), rig.try_each_token(source, before))
              << family << ": " << source.json << " after " << rig.tokenizer.decode(before, false);
        }
      }
    }
  }
}

TEST(GrammarMasks, ChoicesAreWhatTheDecoderGives) {
  const std::vector<std::string> texts = {"the", " the", "  a", "the ferry", ""};
  for (const char* family : {"llama3", "llama2", "unusual"}) {
    GrammarRig rig = json_rig(family);
    Dice dice(2);
    std::set<std::string> seen;
    for (int walk = 0; walk < 300; ++walk) {
      const auto tokens = rig.walk(choices(R"(["the", " the", "  a", "the ferry", ""])", 1), dice, 20);
      ASSERT_EQ(tokens.back(), rig.stop);
      seen.insert(rig.tokenizer.decode(tokens, true));
    }
    EXPECT_THAT(seen, testing::UnorderedElementsAreArray(texts)) << family;
  }
}

TEST(GrammarMasks, AFirstSpaceCountsOnlyAfterText) {
  GrammarRig rig = json_rig("llama2");
  const std::vector<int32_t> tokens = rig.tokenizer.encode("the", false);
  ASSERT_EQ(rig.tokenizer.token_bytes(tokens[0])[0], ' ');
  EXPECT_TRUE(rig.accepts(choices(R"(["the"])", 1), tokens));
  EXPECT_FALSE(rig.accepts(choices(R"(["the"])", 0), tokens));
  EXPECT_TRUE(rig.accepts(choices(R"([" the"])", 0), tokens));
}

TEST(GrammarMasks, LeaveOutSpecialAndMissingTokens) {
  const GrammarSource source{.json = R"({"type":"string"})"};
  for (const int32_t extra : {40, -1}) {
    GrammarRig rig(read_tokenizer_fixture("llama3.json"), "<|end_of_text|>", extra);
    const auto constraint = rig.after(source, rig.tokenizer.encode("\"a", false));
    const TokenMask mask = *constraint->allowed();
    ASSERT_EQ(mask.size(), (rig.size + 31) / 32);
    for (int32_t token = 401; token < 32 * std::ssize(mask); ++token) EXPECT_FALSE(has_token(mask, token));
    EXPECT_FALSE(constraint->advance(rig.size));
  }
}

TEST(GrammarMasks, AStopTokenWithTextComesOnlyAtTheEnd) {
  GrammarRig rig(with_json_tokens(read_tokenizer_fixture("llama3.json")), "null");
  const GrammarSource source{.json = R"({"type":["null","string"]})"};
  EXPECT_FALSE(has_token(*rig.start(source)->allowed(), rig.stop));
  EXPECT_FALSE(rig.after(source, rig.tokenizer.encode("\"", false))->advance(rig.stop));
  EXPECT_TRUE(rig.after(source, rig.tokenizer.encode("\"a\"", false))->advance(rig.stop));

  const int32_t brace = rig.tokenizer.find_token("}").value();
  EXPECT_THAT([&] { rig.checker.check(source, {&brace, 1}); }, throws_naming("cannot be a stop token"));
  EXPECT_THAT([&] { rig.checker.check(source, {}); }, throws_naming("ignore_eos"));
}

TEST(GrammarMasks, BytesWithoutATokenAreAvoided) {
  GrammarRig rig = json_rig("unusual");
  EXPECT_THAT([&] { rig.start(choices(R"(["the\u0001"])")); }, throws_naming("no token for"));
  const GrammarSource source = choices(R"(["the\u0001", "a"])");
  Dice dice(3);
  for (int walk = 0; walk < 20; ++walk) EXPECT_EQ(rig.tokenizer.decode(rig.walk(source, dice, 9), true), "a");
}

TEST(GrammarMasks, BeginAfterReasoning) {
  GrammarRig rig = json_rig("llama3");
  const auto accepts = [&](Reasoning reasoning, std::string_view text) {
    return rig.accepts(after_reasoning(rig, choices(R"(["yes"])"), reasoning),
                       rig.tokenizer.encode(text, false));
  };
  EXPECT_TRUE(accepts(Reasoning::open, "no \"\x01<|begin_of_text|></think>\n\nyes"));
  EXPECT_TRUE(accepts(Reasoning::open, "</think>yes"));
  EXPECT_FALSE(accepts(Reasoning::open, "yes"));
  EXPECT_FALSE(accepts(Reasoning::open, "</think>no"));
  EXPECT_FALSE(accepts(Reasoning::open, "</think>\n\n\nyes"));
  EXPECT_TRUE(accepts(Reasoning::may_open, "<think>no</think>\nyes"));
  EXPECT_TRUE(accepts(Reasoning::may_open, "yes"));
  EXPECT_FALSE(accepts(Reasoning::may_open, "\nyes"));
  EXPECT_FALSE(accepts(Reasoning::may_open, "<think>yes"));
  EXPECT_FALSE(accepts(Reasoning::may_open, "<think></think><think></think>yes"));
  EXPECT_FALSE(accepts(Reasoning::none, "<think></think>yes"));
}

TEST(GrammarMasks, BeginAfterReasoningWhoseMarkersAreNoTokens) {
  std::string file = read_tokenizer_fixture("llama3.json");
  const std::string_view list = R"("added_tokens":[)";
  file.insert(file.find(list) + list.size(),
              R"({"id":0,"content":">\n\n","special":false,"normalized":false},)"
              R"({"id":0,"content":">no","special":false,"normalized":false},)");
  GrammarRig rig(file, "<|eot_id|>");
  const auto accepts = [&](Reasoning reasoning, std::string_view text) {
    return rig.accepts(after_spelled_reasoning(choices(R"(["yes", "<b>"])"), reasoning),
                       rig.tokenizer.encode(text, false));
  };
  EXPECT_TRUE(accepts(Reasoning::open, "é >no </t <</t>\n\nyes"));
  EXPECT_FALSE(accepts(Reasoning::open, "yes"));
  EXPECT_FALSE(accepts(Reasoning::open, "</t>no</t>yes"));
  EXPECT_TRUE(accepts(Reasoning::may_open, "<t>no</t>yes"));
  EXPECT_TRUE(accepts(Reasoning::may_open, "<b>"));
  EXPECT_FALSE(accepts(Reasoning::may_open, "<t>yes"));
  EXPECT_FALSE(accepts(Reasoning::may_open, "no</t>yes"));
}

TEST(GrammarMasks, CompactJsonHasNoWhiteSpace) {
  GrammarRig rig = json_rig("llama3");
  const GrammarSource source{{.spacing = JsonSpacing::compact},
                             R"({"properties": {"a": {}, "b": {"const": [1, {"c": 2}]}}})"};
  const std::string compact = R"({"a":[1,{"x":2}],"b":[1,{"c":2}]})";
  EXPECT_TRUE(rig.accepts(source, rig.tokenizer.encode(compact, false)));
  for (size_t at = 0; at <= compact.size(); ++at) {
    const bool in_free_key = at == compact.find('x') || at == compact.find('x') + 1;
    EXPECT_EQ(rig.accepts(source, rig.tokenizer.encode(std::string(compact).insert(at, " "), false)),
              in_free_key)
        << at;
  }
}

TEST(GrammarMasks, AreSharedWhenEqual) {
  GrammarRig rig = json_rig("llama3");
  const auto mask_after = [&](std::string_view schema, std::string_view text) {
    return rig.after({.json = schema}, rig.tokenizer.encode(text, false))->allowed();
  };
  const auto mask = mask_after(R"({"type":"string"})", "\"one");
  EXPECT_EQ(mask, mask_after(R"({"type":"string"})", "\"another"));
  EXPECT_EQ(mask, mask_after(R"({"type":"string","maxLength":500})", "\"one"));
  EXPECT_NE(mask, mask_after(R"({"type":"string","maxLength":4})", "\"one"));
}

TEST(GrammarMasks, ASmallCacheChangesNothing) {
  constexpr int64_t cache_bytes = 300'000;
  GrammarRig large = json_rig("llama3"), small = json_rig("llama3", 0, cache_bytes);
  std::vector<std::array<std::unique_ptr<TokenConstraint>, 2>> sequences(6);
  Dice dice(4);
  for (int step = 0; step < 6000; ++step) {
    auto& [expected, actual] = sequences[step % sequences.size()];
    if (!expected) {
      const GrammarSource source{.json = sample_schemas[dice.between(0, 3)]};
      expected = large.start(source);
      actual = small.start(source);
    }
    ASSERT_EQ(*actual->allowed(), *expected->allowed());
    const int32_t token = large.draw(*expected->allowed(), dice);
    ASSERT_TRUE(expected->advance(token) && actual->advance(token));
    ASSERT_LE(small.compiler.cached_bytes(), cache_bytes);
    if (token == large.stop) expected = nullptr;
  }
  EXPECT_GT(large.compiler.cached_bytes(), 3 * cache_bytes);
}

TEST(GrammarMasks, AForkStandsAlikeAndGoesOnByItself) {
  GrammarRig rig = json_rig("llama3", 0, 1 << 14);  // so that states are renumbered meanwhile
  Dice dice(5);
  for (const std::string_view schema : sample_schemas) {
    const GrammarSource source{{.starts_text = 1}, schema};
    const auto constraint = rig.start(source);
    for (const int32_t token : rig.walk(source, dice, 30)) {
      const TokenMask mask = *constraint->allowed();
      const auto other = constraint->fork();
      ASSERT_EQ(*other->allowed(), mask);
      ASSERT_TRUE(other->advance(rig.draw(mask, dice)));
      ASSERT_EQ(*constraint->allowed(), mask);
      ASSERT_TRUE(constraint->advance(token));
    }
  }
}

TEST(GrammarMasks, AmbiguousNestingTakesLinearMemory) {
  GrammarRig rig = json_rig("llama3", 0, 1 << 20);
  const auto constraint = rig.start({.json = R"({"anyOf":[{"type":"array","items":{"$ref":"#"},"maxItems":1},
      {"type":"array","items":{"$ref":"#"},"minItems":2}]})"});
  for (const char* bracket : {"[", "]"}) {
    const int32_t token = rig.tokenizer.find_token(bracket).value();
    for (int depth = 0; depth < 20'000; ++depth) ASSERT_TRUE(constraint->advance(token));
    EXPECT_LT(rig.compiler.cached_bytes(), 20 << 20);
  }
  EXPECT_TRUE(constraint->advance(rig.stop));
}

}  // namespace
}  // namespace infer_dist::text
