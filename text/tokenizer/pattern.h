#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// A literal string or a regular expression to search for in valid UTF-8. Thread-safe.
class TextPattern {
 public:
  static TextPattern literal(std::string text);
  // Hugging Face's tokenizers uses the Oniguruma regex engine, and we use PCRE2. Syntax on which they may
  // differ throws InputError.
  static TextPattern regex(std::string_view expression);
  // Reads {"String": ...} or {"Regex": ...} from tokenizer.json.
  static TextPattern read(const JsonField& setting);

  // The matches from left to right, as views into `text`. They do not overlap, and may be empty.
  std::vector<std::string_view> find_all(std::string_view text) const;
  // Throws InputError if the result exceeds `max_bytes`, since a chain of replacements can grow a text
  // without bound.
  std::string replace_all(std::string_view text, std::string_view replacement, size_t max_bytes) const;

 private:
  class Compiled;

  std::string literal_;
  std::shared_ptr<const Compiled> compiled_;  // null for a literal
};

// The largest output that a normalizer or decoder may make from a text of this size.
constexpr size_t max_rewritten_size(size_t bytes) { return 64 * bytes + 4096; }

}  // namespace infer_dist::text
