#include "launcher/shell_words.h"

#include <algorithm>
#include <cctype>
#include <string_view>

namespace infer_dist::launcher {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+./:,@%=").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  // Of "--flag=value", only the value is put in quotes, which is easier to read.
  const auto plain_end = std::ranges::find_if_not(text, is_plain);
  const auto equals = std::find(text.begin(), plain_end, '=');
  const auto quoted = equals == plain_end ? text.begin() : equals + 1;
  std::string word = std::string(text.begin(), quoted) + "'";
  for (const char letter : std::string_view(quoted, text.end()))
    word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

}  // namespace

std::string shell_command(std::span<const std::string> words) {
  std::string command;
  for (const std::string& word : words) command += (command.empty() ? "" : " ") + shell_word(word);
  return command;
}

}  // namespace infer_dist::launcher
