#pragma once

#include <string>
#include <string_view>

// Support for special_tokens_map.json and added_tokens.json, in which transformers kept special and added
// tokens before version 4.34.

namespace infer_dist::text {

// The contents of a tokenizer's files. Each is empty if the model lacks that file.
struct TokenizerFiles {
  std::string_view tokenizer;           // tokenizer.json
  std::string_view config;              // tokenizer_config.json
  std::string_view special_tokens_map;  // special_tokens_map.json
  std::string_view added_tokens;        // added_tokens.json
};

// Returns tokenizer_config.json with the two legacy files merged into it. As in transformers, they are
// ignored if the config has `added_tokens_decoder`.
std::string merge_legacy_token_files(const TokenizerFiles& files);

}  // namespace infer_dist::text
