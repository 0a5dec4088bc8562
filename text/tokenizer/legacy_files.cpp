#include "text/tokenizer/legacy_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/json.h"
#include "text/tokenizer/tokenizer_config.h"

namespace infer_dist::text {
namespace {

// The text is empty if the model has no such file.
nlohmann::json parse_token_file(std::string_view name, std::string_view text) {
  return parse_json_file(text.empty() ? "{}" : text, name);
}

}  // namespace

std::string merge_legacy_token_files(const TokenizerFiles& files) {
  if (files.special_tokens_map.empty() && files.added_tokens.empty()) return std::string(files.config);
  nlohmann::json config = parse_token_file("tokenizer_config.json", files.config);
  if (config.contains("added_tokens_decoder")) return std::string(files.config);
  config.update(parse_token_file("special_tokens_map.json", files.special_tokens_map));
  nlohmann::json added = parse_token_file("added_tokens.json", files.added_tokens);
  if (added.empty()) return config.dump();

  // Skip tokens that tokenizer.json lists too, so that its flags for them are kept.
  for (const nlohmann::json& entry :
       parse_token_file("tokenizer.json", files.tokenizer).value("added_tokens", nlohmann::json())) {
    if (entry.contains("content") && entry["content"].is_string())
      added.erase(entry["content"].get<std::string>());
  }
  const TokenizerConfig merged(config.dump());
  const std::vector<JsonField> special = merged.named_tokens();
  for (const auto& entry : added.items()) {
    if (!entry.value().is_number_unsigned())
      throw InputError("added_tokens.json: a token's id is not a whole number");
    const bool is_special = std::ranges::any_of(special, [&](const JsonField& token) {
      return (token.is_object() ? token["content"] : token).string() == entry.key();
    });
    config["added_tokens_decoder"][entry.value().dump()] = {{"content", entry.key()},
                                                            {"special", is_special}};
  }
  return config.dump();
}

}  // namespace infer_dist::text
