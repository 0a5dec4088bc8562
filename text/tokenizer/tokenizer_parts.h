#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe_model.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/token_decoder.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {

// The stages of a Tokenizer, in a private header that it shares with IncrementalDecoder.
struct Tokenizer::Parts {
  Parts(TokenizerFile& file, const TokenizerConfig& config);

  // The token's string in tokenizer.json, as input for the decoder. Returns nullopt for a skipped special
  // token or an unknown id.
  std::optional<std::string_view> spelling(int32_t token, bool skip_special_tokens) const;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  BpeModel model;
  AddedTokens added;
  PostProcessor post_processor;
  TokenDecoder decoder;
  std::vector<std::string> warnings;
};

}  // namespace infer_dist::text
