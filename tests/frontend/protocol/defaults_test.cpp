#include "frontend/protocol/defaults.h"

#include <cmath>

#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {
namespace {

TEST(Defaults, AreBuiltInWithoutFlagsOrFile) {
  const RequestDefaults defaults = resolve_defaults({}, "");
  EXPECT_EQ(defaults.max_tokens, std::nullopt);
  EXPECT_EQ(defaults.description,
            "max_tokens unlimited (built in), temperature 1 (built in), top_p 1 (built in), "
            "top_k 0 (built in), min_p 0 (built in), seed 0 (built in)");
}

TEST(Defaults, FlagsComeBeforeTheFile) {
  const RequestDefaults defaults = resolve_defaults(
      {.top_p = 0.5, .top_k = -1, .seed = -3},
      R"({"temperature": 0.6, "top_p": 7, "top_k": 20, "min_p": null, "max_new_tokens": 9})");
  EXPECT_EQ(defaults.max_tokens, 9);
  EXPECT_EQ(defaults.sampling.temperature, 0.6F);
  EXPECT_EQ(defaults.description,
            "max_tokens 9 (generation_config.json), temperature 0.6 (generation_config.json), "
            "top_p 0.5 (--top-p), top_k 0 (--top-k), min_p 0 (built in), seed -3 (--seed)");
  EXPECT_EQ(defaults.settings().at("top_p"), "0.5");
}

TEST(Defaults, PenaltiesAreNamedWhereTheyApply) {
  constexpr std::string_view file = R"({"repetition_penalty": 1.05, "presence_penalty": 0})";
  EXPECT_THAT(resolve_defaults({.frequency_penalty = -1}, file).description,
              HasSubstr("min_p 0 (built in), repetition_penalty 1.05 (generation_config.json), "
                        "frequency_penalty -1 (--frequency-penalty), seed"));
}

TEST(Defaults, AModelThatDoesNotSampleIsGreedy) {
  constexpr std::string_view file = R"({"do_sample": false, "temperature": 0.7})";
  EXPECT_THAT(resolve_defaults({}, file).description, HasSubstr("temperature 0 (do_sample in generation"));
  EXPECT_EQ(resolve_defaults({.temperature = 2}, file).sampling.temperature, 2);
}

TEST(Defaults, SettingsThatNothingFollowsAreRefusedWithTheRemedy) {
  EXPECT_THAT([] { resolve_defaults({}, R"({"no_repeat_ngram_size": 2})"); },
              throws_naming<InputError>("generation_config.json",
                                        R"(--override-generation-config '{"no_repeat_ngram_size": null}')"));
  EXPECT_THAT([] { resolve_defaults({}, R"({"bad_words_ids": [[1, 2]]})"); },
              throws_naming<InputError>("several tokens"));
  constexpr std::string_view idle =
      R"({"num_beams": 1, "typical_p": 1.0, "length_penalty": 2, "max_length": 20, "use_cache": true,
      "suppress_tokens": [], "forced_eos_token_id": null, "transformers_version": "4.40"})";
  EXPECT_EQ(resolve_defaults({}, idle).settings(), resolve_defaults({}, "").settings());
}

TEST(Defaults, OverridesReplaceOrRemoveSettingsOfTheFile) {
  constexpr std::string_view file =
      R"({"num_beams": 4, "do_sample": false, "top_k": 5, "stop_strings": "x"})";
  const auto with = [&](const std::string& overrides) {
    return resolve_defaults({.generation_config = overrides}, file);
  };
  const RequestDefaults defaults = with(R"({"num_beams": 1, "temperature": 0.5, "stop_strings": null})");
  EXPECT_THAT(defaults.description, HasSubstr("temperature 0.5 (--override-generation-config), top_p 1 "
                                              "(built in), top_k 5 (generation_config.json)"));
  EXPECT_THAT(defaults.stop_strings, testing::IsEmpty());
  EXPECT_THAT([&] { with(R"({"temprature": 1})"); },
              throws_naming<InputError>("--override-generation-config", "temprature"));
  EXPECT_THAT([&] { with(R"({"eos_token_id": null})"); }, throws_naming<InputError>("ignore_eos"));
  EXPECT_THAT([&] { with("[]"); }, throws_naming<InputError>("--override-generation-config", "object"));
}

TEST(Defaults, AWrongValueNamesItsFlagOrFile) {
  const auto with = [](const DefaultFlags& flags, std::string_view file = "") {
    return [=] { resolve_defaults(flags, file); };
  };
  EXPECT_THAT(with({.max_tokens = -1}), throws_naming<InputError>("--max-tokens", "-1"));
  EXPECT_THAT(with({.temperature = NAN}), throws_naming<InputError>("--temperature", "nan"));
  EXPECT_THAT(with({.top_p = 0}), throws_naming<InputError>("--top-p"));
  EXPECT_THAT(with({.top_k = -2}), throws_naming<InputError>("--top-k"));
  EXPECT_THAT(with({.min_p = 1.5}), throws_naming<InputError>("--min-p"));
  EXPECT_THAT(with({}, R"({"top_p": "high"})"), throws_naming<InputError>("generation_config.json", "top_p"));
  EXPECT_THAT(with({}, "{"), throws_naming<InputError>("generation_config.json", "invalid JSON"));
}

TEST(EndOfSequenceIds, AreTheUnionOfThreeFiles) {
  const text::Tokenizer tokenizer = byte_tokenizer();
  EXPECT_THAT(end_of_sequence_ids(R"({"eos_token_id": 7})", R"({"eos_token_id": [9, 7, 2]})",
                                  R"({"eos_token": "</s>"})", &tokenizer),
              ElementsAre(2, 7, 9, token_eos));
  EXPECT_THAT(end_of_sequence_ids(R"({"eos_token_id": null, "text_config": {"eos_token_id": 1}})", "",
                                  R"({"eos_token": {"content": "</s>"}})", &tokenizer),
              ElementsAre(1, token_eos));
  EXPECT_THAT(end_of_sequence_ids(R"({"eos_token_id": -1})", "", R"({"eos_token": "</s>"})", nullptr),
              ElementsAre());
  EXPECT_THAT([] { end_of_sequence_ids(R"({"eos_token_id": ["x"]})", "", "", nullptr); },
              throws_naming<InputError>("config.json", "eos_token_id"));
}

}  // namespace
}  // namespace infer_dist::frontend
