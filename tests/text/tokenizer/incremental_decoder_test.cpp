#include "text/tokenizer/incremental_decoder.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/text/fixtures.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

std::string stream_text(IncrementalDecoder decoder, std::span<const int32_t> tokens) {
  std::string text;
  for (const int32_t token : tokens) {
    const std::string piece = decoder.push(token);
    EXPECT_TRUE(is_valid_utf8(piece));
    text += piece;
  }
  return text + decoder.finish();
}

TEST(IncrementalDecoder, JoinsACharacterThatIsSplitOverTokens) {
  for (const char* family : {"gpt2", "llama2"}) {
    const Tokenizer tokenizer = tiny_tokenizer(family);
    const std::vector<int32_t> tokens = tokenizer.encode("the𝄞", false);
    IncrementalDecoder decoder(tokenizer, std::span(tokens).first(tokens.size() - 4), true);
    std::vector<std::string> pieces;
    for (const int32_t token : std::span(tokens).last(4)) pieces.push_back(decoder.push(token));
    EXPECT_THAT(pieces, testing::ElementsAre("", "", "", "𝄞")) << family;
    EXPECT_EQ(decoder.finish(), "");
    // The same holds when the prompt ends inside the character.
    EXPECT_EQ(
        stream_text({tokenizer, std::span(tokens).first(tokens.size() - 1), true}, std::span(tokens).last(1)),
        "𝄞");
  }
}

TEST(IncrementalDecoder, ReplacesACharacterThatTheOutputEndsInside) {
  for (const auto& [family, expected] : {std::pair("gpt2", "𝄞�"), std::pair("llama2", "𝄞���")}) {
    const Tokenizer tokenizer = tiny_tokenizer(family);
    std::vector<int32_t> tokens = tokenizer.encode("𝄞𝄞", false);
    tokens.pop_back();
    EXPECT_EQ(stream_text({tokenizer, {}, true}, tokens), expected);
  }
}

TEST(IncrementalDecoder, KeepsTheFirstSpaceOnlyAfterAPrompt) {
  for (const char* family : {"llama2", "llama2_metaspace", "unusual"}) {
    const Tokenizer tokenizer = tiny_tokenizer(family);
    const std::vector<int32_t> tokens = tokenizer.encode("the world", false);
    EXPECT_EQ(stream_text({tokenizer, {}, true}, tokens), "the world") << family;
    EXPECT_EQ(stream_text({tokenizer, tokenizer.encode("hello", true), true}, tokens), " the world")
        << family;
  }
}

TEST(IncrementalDecoder, EqualsDecodeOnAnyByteLevelTokens) {
  const Tokenizer tokenizer = tiny_tokenizer("qwen");
  std::mt19937 random(3);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<int32_t> tokens(20);
    for (int32_t& token : tokens) token = static_cast<int32_t>(random() % (tokenizer.size() + 10)) - 5;
    const bool skip = trial % 2 == 0;
    ASSERT_EQ(stream_text({tokenizer, {}, skip}, tokens), tokenizer.decode(tokens, skip));
  }
}

}  // namespace
}  // namespace infer_dist::text
