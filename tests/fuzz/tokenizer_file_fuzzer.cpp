// An input is a tokenizer.json, and after a zero byte its tokenizer_config.json. One that loads is also used.

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/fuzz/tokenizer_properties.h"
#include "tests/text/fixtures.h"

namespace infer_dist {

FuzzTarget tokenizer_file_fuzz_target() {
  const auto run = [](std::string_view input) {
    const size_t end = std::min(input.find('\0'), input.size());
    const text::Tokenizer tokenizer(input.substr(0, end), input.substr(std::min(end + 1, input.size())));
    std::vector<int32_t> tokens = tokenizer.encode(tokenizer_seed_text, false);
    for (const int32_t token : tokens)
      require_property(0 <= token && token < tokenizer.size(), "ids are in range");
    tokens.insert(tokens.end(), {0, 1, 2, 3, tokenizer.size() - 1, tokenizer.size()});
    decode_both_ways(tokenizer, tokens, false);
    decode_both_ways(tokenizer, tokenizer.encode(tokenizer_seed_text, true), true);
  };
  std::vector<std::string> seeds = read_seeds("tests/fixtures/tokenizers", ".json");
  std::istringstream lines(text::read_tokenizer_fixture("configs.expected.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    const nlohmann::json sample = nlohmann::json::parse(line);
    seeds.push_back(text::read_tokenizer_fixture(sample.at("family").get<std::string>() + ".json") + '\0' +
                    sample.at("config").dump());
  }
  return {seeds, run};
}

}  // namespace infer_dist
