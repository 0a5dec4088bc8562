#pragma once

#include <span>
#include <string>

#include "tests/fuzz/fuzz_target.h"
#include "text/tokenizer/incremental_decoder.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist {

constexpr std::string_view tokenizer_seed_text =
    "<s>It's 12345 o'clock,\r\n\tsaid  the cafe\u0301 \u2581owner\u2026 \u4e2d\u6587\U0001F600</s> "
    "<|endoftext|>  ";

// Returns the text of any tokens, checked against their decoding one by one.
inline std::string decode_both_ways(const text::Tokenizer& tokenizer, std::span<const int32_t> tokens,
                                    bool skip) {
  std::string whole = tokenizer.decode(tokens, skip);
  text::IncrementalDecoder decoder(tokenizer, {}, skip);
  std::string streamed;
  for (const int32_t token : tokens) streamed += decoder.push(token);
  streamed += decoder.finish();
  require_property(text::is_valid_utf8(whole) && text::is_valid_utf8(streamed), "decoded text is UTF-8");
  require_property(whole == streamed || whole.find(text::replacement_character) != std::string::npos,
                   "streamed text equals whole text");
  return whole;
}

}  // namespace infer_dist
