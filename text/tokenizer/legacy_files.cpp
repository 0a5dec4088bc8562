#include "text/tokenizer/legacy_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "text/tokenizer/tokenizer_config.h"

namespace infer_dist {
namespace {

// Parses with a depth limit, since copying or printing a deeply nested value would overflow the stack.
nlohmann::json parse_token_file(std::string_view name, std::string_view text) {
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > 64) throw InputError("{} is nested too deeply", name);
    return true;
  };
  nlohmann::json object = nlohmann::json::parse(text.empty() ? "{}" : text, limit_depth, false);
  if (!object.is_object()) throw InputError("{}: not valid JSON, or not an object", name);
  return object;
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
  const std::vector<TokenizerSetting> special = merged.named_tokens();
  for (const auto& entry : added.items()) {
    if (!entry.value().is_number_unsigned())
      throw InputError("added_tokens.json: a token's id is not a whole number");
    const bool is_special = std::ranges::any_of(special, [&](const TokenizerSetting& token) {
      return (token.is_object() ? token["content"] : token).text() == entry.key();
    });
    config["added_tokens_decoder"][entry.value().dump()] = {{"content", entry.key()},
                                                            {"special", is_special}};
  }
  return config.dump();
}

}  // namespace infer_dist
