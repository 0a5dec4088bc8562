// An input's first byte picks one of the tiny tokenizers. The rest is decoded as ids, and encoded as text.

#include <memory>

#include "tests/fuzz/tokenizer_properties.h"

namespace infer_dist {
namespace {

// `lossless`: the tokenizer has every byte, and no stage that changes the text.
void fuzz_text(const text::Tokenizer& tokenizer, bool lossless, std::string_view text) {
  std::vector<int32_t> tokens;
  for (size_t at = 0; at + 1 < text.size(); at += 2)
    tokens.push_back((text[at] & 3) << 8 | static_cast<unsigned char>(text[at + 1]));
  decode_both_ways(tokenizer, tokens, text.size() % 2 == 0);

  tokens = tokenizer.encode(text, false);
  require_property(text::is_valid_utf8(text), "text that is not UTF-8 is refused");
  const std::string decoded = decode_both_ways(tokenizer, tokens, false);
  require_property(!lossless || decoded == text, "decoding undoes encoding");
}

}  // namespace

FuzzTarget tokenizer_text_fuzz_target() {
  const auto tokenizers = std::make_shared<std::vector<std::pair<text::Tokenizer, bool>>>();
  std::vector<std::string> seeds;
  const std::string lossless = read_file("tests/fixtures/tokenizers/llama3.json");
  for (const std::string& file : read_seeds("tests/fixtures/tokenizers", ".json")) {
    seeds.push_back(static_cast<char>(tokenizers->size()) + std::string(tokenizer_seed_text));
    tokenizers->emplace_back(text::Tokenizer(file), file == lossless);
  }
  const auto run = [tokenizers](std::string_view input) {
    if (input.empty()) return;
    const auto& [tokenizer, is_lossless] =
        (*tokenizers)[static_cast<unsigned char>(input[0]) % tokenizers->size()];
    fuzz_text(tokenizer, is_lossless, input.substr(1));
  };
  return {seeds, run};
}

}  // namespace infer_dist
