#include "text/grammar/token_texts.h"

#include <algorithm>
#include <array>

#include "text/utf8.h"

namespace infer_dist::text {

TokenTexts::TokenTexts(const Tokenizer& tokenizer, int32_t vocabulary_size)
    : tokenizer_(tokenizer), texts_(vocabulary_size) {
  for (int32_t token = 0; token < vocabulary_size; ++token) {
    if (!tokenizer.is_special(token)) texts_[token] = tokenizer.token_bytes(token);
    if (texts_[token].size() == 1) alphabet_.set(static_cast<uint8_t>(texts_[token][0]));
  }
  for (int byte = first_marker_byte; byte <= UINT8_MAX; ++byte) alphabet_.reset(byte);
  // If any UTF-8 continuation byte has no token, allow only ASCII, so that no character is begun that cannot
  // be finished.
  for (int byte = 0x80; byte < 0xC0; ++byte) {
    if (!alphabet_[byte]) alphabet_ &= Alphabet().set() >> 128;
  }
  for (std::string& text : texts_) {
    if (!std::ranges::all_of(text, [&](uint8_t byte) { return alphabet_[byte]; })) text.clear();
  }
}

std::optional<std::string> TokenTexts::as_first(int32_t token) const {
  const std::string& text = texts_[token];
  if (text.empty()) return std::nullopt;
  if (!is_valid_utf8(text)) return text;
  std::string first = tokenizer_.decode(std::array{token}, false);
  // Disallow a token that is stripped to nothing if the decoder might go on to strip the next token too.
  if (first.empty() && tokenizer_.decode(std::array{token, token}, false) != text) return std::nullopt;
  return first;
}

}  // namespace infer_dist::text
