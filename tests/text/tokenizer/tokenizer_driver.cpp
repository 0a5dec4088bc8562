// Lets tests in Python question the tokenizer. The arguments are a tokenizer.json and, optionally, its
// tokenizer_config.json.
//
//   {"text": "...", "special": true}  ->  the ids; "special" adds special tokens
//   {"ids": [...], "special": true}   ->  the text, decoded whole and streamed; "special" keeps them

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"
#include "tests/text/driver.h"
#include "text/tokenizer/incremental_decoder.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {
namespace {

nlohmann::json answer_about_tokenizer(const Tokenizer& tokenizer, const nlohmann::json& question) {
  const auto special = question.at("special").get<bool>();
  if (question.contains("text")) return tokenizer.encode(question.at("text").get<std::string>(), special);
  const auto tokens = question.at("ids").get<std::vector<int32_t>>();
  IncrementalDecoder decoder(tokenizer, {}, !special);
  std::string streamed;
  for (const int32_t token : tokens) streamed += decoder.push(token);
  return {{"whole", tokenizer.decode(tokens, !special)}, {"streamed", streamed + decoder.finish()}};
}

}  // namespace

Answerer tokenizer_driver(std::span<char*> arguments) {
  if (arguments.size() != 1 && arguments.size() != 2)
    throw InputError("usage: text_driver tokenizer tokenizer.json [tokenizer_config.json]");
  const auto tokenizer = std::make_shared<const Tokenizer>(
      read_file(arguments[0]), arguments.size() == 2 ? read_file(arguments[1]) : "");
  return [=](std::string_view line) {
    return answer_about_tokenizer(*tokenizer, nlohmann::json::parse(line)).dump();
  };
}

}  // namespace infer_dist::text
