#pragma once

#include <string>
#include <string_view>
#include <vector>

// Splits a template's source into tokens.

namespace infer_dist::text::jinja {

struct Token {
  enum class Type { text, name, string, integer, real, symbol, end };

  Type type;
  // Strings are unescaped, and numbers have no underscores. The delimiters {{ }} {% %} are symbols.
  std::string text;
  int line;
};

// Applies trim_blocks and lstrip_blocks, and drops the source's final newline. The last token has type `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace infer_dist::text::jinja
