// Lets tests in Python render templates: it answers each line of JSON on stdin with one on stdout.
//
//   [source, variables, seconds since 1970]  ->  ["text", output], or [cause, message] after an error

#include <array>
#include <iostream>

#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"

namespace infer_dist::text::jinja {
namespace {

std::string answer(std::string_view line) {
  constexpr std::array causes = {"failed", "unsupported", "limit"};
  Arena arena;
  std::string_view outcome = "text";
  std::string text;
  try {
    const std::span<const Value> question = read_json(arena, line).value().items();
    text =
        Template(question[0].as_string()).render(arena, question[1].items(), question[2].as_integer()).bytes;
  } catch (const TemplateError& error) {
    outcome = causes.at(static_cast<size_t>(error.cause()));
    text = error.what();
  }
  Arena unspent;
  const Value reply = unspent.keep(Kind::list, {Value::string(outcome), Value::string(text)});
  return std::string(to_json(unspent, reply).text());
}

}  // namespace
}  // namespace infer_dist::text::jinja

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << infer_dist::text::jinja::answer(line) << '\n';
  return std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
