#pragma once

#include <string>
#include <string_view>

namespace infer_dist {

// The texts of a tokenizer's files. Each is empty if the model lacks it.
struct TokenizerFiles {
  std::string_view tokenizer;           // tokenizer.json
  std::string_view config;              // tokenizer_config.json
  std::string_view special_tokens_map;  // special_tokens_map.json
  std::string_view added_tokens;        // added_tokens.json
};

// The text of tokenizer_config.json, with what the last two files add to it. Before version 4.34 transformers
// kept special and added tokens there, and it still reads them if the config has no `added_tokens_decoder`.
std::string merge_legacy_token_files(const TokenizerFiles& files);

}  // namespace infer_dist
