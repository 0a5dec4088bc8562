// An input is a tokenizer.json. One that loads is also used.

#include "tests/fuzz/tokenizer_properties.h"

namespace infer_dist {

FuzzTarget tokenizer_file_fuzz_target() {
  const auto run = [](std::string_view input) {
    const Tokenizer tokenizer(input);
    std::vector<int32_t> tokens = tokenizer.encode(tokenizer_seed_text, false);
    for (const int32_t token : tokens)
      require_property(0 <= token && token < tokenizer.size(), "ids are in range");
    tokens.insert(tokens.end(), {0, 1, 2, 3, tokenizer.size() - 1, tokenizer.size()});
    decode_both_ways(tokenizer, tokens, false);
    decode_both_ways(tokenizer, tokenizer.encode(tokenizer_seed_text, true), true);
  };
  return {read_seeds("tests/fixtures/tokenizers", ".json"), run};
}

}  // namespace infer_dist
