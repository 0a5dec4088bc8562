#include "frontend/score/continuation.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/base/file.h"
#include "tests/support/random.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// Long runs of one piece are where a cut in the prompt changes the tokens after it.
std::string random_joint_text(Dice& dice, int most_pieces, const std::string& special) {
  const std::vector<std::string> pieces = {" ", "\n", "the", " the", "in", "g",  "a", "1",      "20",   ".",
                                           ":", "'s", "é",   "日",   "🙂", "\t", "-", "Answer", special};
  std::string text;
  for (int left = dice.between(1, most_pieces); left > 0; --left) {
    const std::string& piece = pieces[dice.between(0, static_cast<int>(pieces.size()) - 1)];
    for (int count = dice.one_in(8) ? dice.between(2, 70) : 1; count > 0; --count) text += piece;
  }
  return text;
}

TEST(Continuation, HasTheTokensOfTheJoinedText) {
  for (const char* name :
       {"gpt2", "llama2", "llama2_metaspace", "llama3", "qwen", "smollm2", "gemma", "tekken", "phi3"}) {
    const text::Tokenizer tokenizer(read_file(fmt::format("tests/fixtures/tokenizers/{}.json", name)));
    int32_t special = tokenizer.size() - 1;
    while (special > 0 && !tokenizer.is_special(special)) --special;
    Dice dice(1);
    int merged = 0;
    for (int round = 0; round < 200; ++round) {
      const std::string text =
          random_joint_text(dice, dice.one_in(2) ? 3 : 20, tokenizer.token_bytes(special));
      const std::string appended = random_joint_text(dice, 2, "x");
      std::vector<int32_t> tokens = tokenizer.encode(text, true);
      const Continuation continuation = ContinuationEncoder(tokenizer, tokens, nullptr).encode(appended);
      merged += continuation.kept < std::ssize(tokens) ? 1 : 0;
      tokens.resize(continuation.kept);
      tokens.insert(tokens.end(), continuation.tokens.begin(), continuation.tokens.end());
      ASSERT_EQ(tokens, tokenizer.encode(text + appended, true)) << name << ": " << text << '|' << appended;
    }
    EXPECT_GT(merged, 0) << name;
  }
}

}  // namespace
}  // namespace infer_dist::frontend
