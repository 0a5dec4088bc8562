// Lets tests in Python question the tokenizer: `tokenizer_driver tokenizer.json [tokenizer_config.json]`
// answers each line of JSON on stdin with one on stdout.
//
//   {"text": "...", "special": true}  ->  the ids; "special" adds special tokens
//   {"ids": [...], "special": true}   ->  the text, decoded whole and streamed; "special" keeps them

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"
#include "text/tokenizer/incremental_decoder.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {
namespace {

nlohmann::json answer(const Tokenizer& tokenizer, const nlohmann::json& question) {
  const auto special = question.at("special").get<bool>();
  if (question.contains("text")) return tokenizer.encode(question.at("text").get<std::string>(), special);
  const auto tokens = question.at("ids").get<std::vector<int32_t>>();
  IncrementalDecoder decoder(tokenizer, {}, !special);
  std::string streamed;
  for (const int32_t token : tokens) streamed += decoder.push(token);
  return {{"whole", tokenizer.decode(tokens, !special)}, {"streamed", streamed + decoder.finish()}};
}

}  // namespace
}  // namespace infer_dist::text

int main(int argc, char** argv) {
  try {
    if (argc != 2 && argc != 3)
      throw infer_dist::InputError("usage: tokenizer_driver tokenizer.json [tokenizer_config.json]");
    std::ios::sync_with_stdio(false);
    const infer_dist::text::Tokenizer tokenizer(infer_dist::read_file(argv[1]),
                                                argc == 3 ? infer_dist::read_file(argv[2]) : "");
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << infer_dist::text::answer(tokenizer, nlohmann::json::parse(line)).dump() << '\n';
    }
    return std::cout.flush() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const infer_dist::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
