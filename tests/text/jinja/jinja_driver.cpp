// Lets tests in Python render templates.
//
//   [source, variables, seconds since 1970]  ->  ["text", output], or [cause, message] after an error

#include <array>

#include "tests/text/driver.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"

namespace infer_dist::text::jinja {
namespace {

std::string answer_about_template(std::string_view line) {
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

infer_dist::text::Answerer infer_dist::text::jinja_driver() { return jinja::answer_about_template; }
