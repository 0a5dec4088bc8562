#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The "decoder" of a tokenizer.json, which turns token strings back into text. A token's string, such as
// "Ġthe" or "<0x0A>", is called its spelling in this folder. The decoder's stages must come in an order that
// can be streamed: those that rewrite single tokens, then those that join the tokens, then one that strips
// the start of the text.
class TokenDecoder {
 public:
  explicit TokenDecoder(const JsonField& setting);

  std::string decode(std::span<const std::string_view> spellings) const;

  // The parts of `decode` that IncrementalDecoder can run token by token, in this order: `bytes_of`, `repair`
  // and `strip`. `decode` has one more step, after `bytes_of`: if a run of byte-fallback tokens is not valid
  // UTF-8, it replaces every byte of the run. That needs the whole run, so streaming leaves it out.
  //
  // The bytes that one token stands for. `is_first` marks a text's first token, which may lose its leading
  // space.
  std::string bytes_of(std::string_view spelling, bool is_first) const {
    return piece_of(spelling, is_first).bytes;
  }
  // Replaces invalid UTF-8 by U+FFFD.
  std::string repair(std::string_view bytes) const;
  // Applies the Strip stage, which removes up to max_stripped() leading copies of one character, usually a
  // space. `allowance` is how many may still be removed. The caller starts it at max_stripped() and keeps it
  // between calls, and it drops to 0 once any text is kept.
  void strip(std::string& text, int32_t& allowance) const;
  int32_t max_stripped() const { return max_stripped_; }

 private:
  enum class Bytes { none, byte_level, fallback };
  struct Piece {
    std::string bytes;
    bool is_fallback_byte = false;
  };
  using Rewrite = std::function<std::string(std::string_view spelling, bool is_first, size_t max_bytes)>;

  static Rewrite read_rewrite(const JsonField& setting);
  Piece piece_of(std::string_view spelling, bool is_first) const;

  std::vector<Rewrite> rewrites_;
  Bytes bytes_ = Bytes::none;
  std::string stripped_;
  int32_t max_stripped_ = 0;
};

}  // namespace infer_dist::text
