#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/added_tokens.h"
#include "text/bpe_model.h"
#include "text/normalizer.h"
#include "text/post_processor.h"
#include "text/pre_tokenizer.h"
#include "text/token_decoder.h"
#include "text/tokenizer.h"

namespace infer_dist {

struct Tokenizer::Parts {
  explicit Parts(TokenizerFile& file);

  // What the decoder is given for a token. Nothing for one that is skipped, or that the tokenizer lacks.
  std::optional<std::string_view> spelling(int32_t token, bool skip_special_tokens) const;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  BpeModel model;
  AddedTokens added;
  PostProcessor post_processor;
  TokenDecoder decoder;
};

}  // namespace infer_dist
