#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/bpe_model.h"
#include "text/normalizer.h"
#include "text/post_processor.h"
#include "text/pre_tokenizer.h"
#include "text/token_decoder.h"
#include "text/tokenizer.h"

namespace infer_dist {

struct Tokenizer::Parts {
  Parts(TokenizerFile& file, const TokenizerConfig& config);

  // What the decoder is given for a token. Nothing for one that is skipped, or that the tokenizer lacks.
  std::optional<std::string_view> spelling(int32_t token, bool skip_special_tokens) const;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  BpeModel model;
  AddedTokens added;
  PostProcessor post_processor;
  TokenDecoder decoder;
  std::vector<std::string> warnings;
};

}  // namespace infer_dist
