#include "runtime/config/config_flags.h"

#include "tests/support/errors.h"

// Each flag's spellings and values are tested through the program's parser, in tests/launcher.

namespace infer_dist::runtime {
namespace {

TEST(ParseConfig, TakesTheModelRequestAndEngineFlags) {
  const RuntimeConfig config =
      parse_config(std::vector<std::string>{"--model", "m", "--max_tokens=7", "-dp", "2", "--reproducible"});
  EXPECT_EQ(config.model.name, "m");
  EXPECT_EQ(config.requests.defaults.max_tokens, 7);
  EXPECT_EQ(config.parallel.layout.replicas, 2);
  EXPECT_TRUE(config.reproducible);
}

TEST(ParseConfig, TakesVllmsSwitchesWithTruthValues) {
  const auto notes = [](const std::string& flag) {
    return parse_config(std::vector<std::string>{"--model=m", flag}).notes;
  };
  for (const char* flag : {"--trust-remote-code=true", "--trust-remote-code=false", "--enable-lora=false"})
    EXPECT_THAT(notes(flag), testing::ElementsAre(testing::StartsWith("ignoring"))) << flag;
  EXPECT_THAT([&] { notes("--enable-lora=true"); },
              throws_naming<InputError>("--enable-lora is not supported"));
}

TEST(ParseConfig, RefusesTheFlagsOfTheCommands) {
  for (const char* flag : {"-i", "--prompt", "--port", "--one-rank-of", "--help"}) {
    const std::vector<std::string> flags = {"--model", "m", flag, "1"};
    EXPECT_THAT([&] { parse_config(flags); }, throws_naming<InputError>("unknown flag", flag));
  }
  EXPECT_THAT([] { parse_config({}); }, throws_naming<InputError>("--model is required"));
}

}  // namespace
}  // namespace infer_dist::runtime
