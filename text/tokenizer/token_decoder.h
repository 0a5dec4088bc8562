#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The "decoder" of a tokenizer.json, which turns token spellings back into text. Its stages must come in an
// order that can be streamed: those that rewrite single tokens, then those that join them, then one that
// strips the start of the text.
class TokenDecoder {
 public:
  explicit TokenDecoder(const JsonField& setting);

  std::string decode(std::span<const std::string_view> spellings) const;

  // The three steps of `decode`, for IncrementalDecoder: a token's bytes, UTF-8 repair, and stripping.
  std::string bytes_of(std::string_view spelling, bool is_first) const {
    return piece_of(spelling, is_first).bytes;
  }
  std::string repair(std::string_view bytes) const;
  // Strips leading characters. `allowance` starts at max_stripped(), and drops to 0 once any text is kept.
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
