// `text_driver chat|grammar|jinja|tokenizer [ARGUMENT...]` answers each line of JSON on stdin with one on
// stdout.

#include <iostream>

#include "core/base/error.h"
#include "tests/text/driver.h"

namespace infer_dist::text {
namespace {

Answerer choose_driver(std::span<char*> arguments) {
  const std::string_view part = arguments.empty() ? "" : arguments[0];
  if (part == "chat") return chat_driver();
  if (part == "grammar") return grammar_driver(arguments.subspan(1));
  if (part == "jinja") return jinja_driver();
  if (part == "tokenizer") return tokenizer_driver(arguments.subspan(1));
  throw InputError("usage: text_driver chat|grammar|jinja|tokenizer [ARGUMENT...]");
}

}  // namespace
}  // namespace infer_dist::text

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  const infer_dist::text::Answerer answer = infer_dist::text::choose_driver({argv + 1, argv + argc});
  for (std::string line; std::getline(std::cin, line);) std::cout << answer(line) << '\n';
  return std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const infer_dist::InputError*>(&error) != nullptr ? 2 : 1;
}
