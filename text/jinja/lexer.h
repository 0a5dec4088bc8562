#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace infer_dist::jinja {

struct Token {
  enum class Type { text, name, string, integer, real, symbol, end };

  Type type;
  // A string's is unescaped and a number's has no underscores. {{ }} {% %} are symbols.
  std::string text;
  int line;
};

// With trim_blocks and lstrip_blocks, and without the source's last newline. The last token is an `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace infer_dist::jinja
