#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist {

// A string or a regular expression to look for in valid UTF-8. Thread-safe.
class TextPattern {
 public:
  static TextPattern literal(std::string text);
  // In the syntax that Oniguruma, the engine of the `tokenizers` library, shares with PCRE2. Anything
  // else is an InputError.
  static TextPattern regex(std::string_view expression);
  // From {"String": ...} or {"Regex": ...}.
  static TextPattern read(const TokenizerSetting& setting);

  // The matches from left to right, as views into `text`. They do not overlap, and may be empty.
  std::vector<std::string_view> find_all(std::string_view text) const;
  // A result of more than `max_bytes` is an InputError: a chain of replacements can grow a text without
  // bound.
  std::string replace_all(std::string_view text, std::string_view replacement, size_t max_bytes) const;

 private:
  class Compiled;

  std::string literal_;
  std::shared_ptr<const Compiled> compiled_;  // null for a literal
};

// What the stages of a normalizer or decoder may make of a text of `bytes`.
constexpr size_t max_rewritten_size(size_t bytes) { return 64 * bytes + 4096; }

}  // namespace infer_dist
