// An input is a template, which is rendered with fixed variables. If it is JSON, it is also read as such.

#include "tests/fuzz/fuzz_target.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"
#include "text/utf8.h"

namespace infer_dist {

FuzzTarget jinja_fuzz_target() {
  const std::string variables = read_file("tests/fixtures/templates/variables.json");
  std::vector<std::string> seeds = {variables, read_file("tests/fixtures/templates/chat.jinja")};
  const std::string lines = read_file("tests/fixtures/templates/lines.txt");
  for (size_t at = 0; at < lines.size(); at += seeds.back().size()) {
    seeds.push_back(lines.substr(at, lines.find('\n', at) + 1 - at));
  }
  const auto run = [variables](std::string_view input) {
    constexpr int64_t max_bytes = 1 << 20;
    text::jinja::Arena arena({.steps = 50'000, .bytes = max_bytes});
    if (const auto value = text::jinja::read_json(arena, input)) {
      const std::string_view json = text::jinja::to_json(arena, *value).text();
      require_property(
          text::jinja::to_json(arena, text::jinja::read_json(arena, json).value()).text() == json,
          "JSON that we wrote reads back");
    }
    const text::jinja::Template compiled(input);
    const std::span<const text::jinja::Value> entries = text::jinja::read_json(arena, variables)->items();
    for (const text::jinja::Value entry : entries) {
      if (entry.is(text::jinja::Kind::string)) arena.mark(entry.text(), 0);
    }
    const auto [output, spans] = compiled.render(arena, entries, 0);
    size_t done = 0;
    for (const text::jinja::Span span : spans) {
      require_property(done <= span.begin && span.begin < span.end && span.end <= output.size() &&
                           text::is_valid_utf8(output.substr(span.begin, span.end - span.begin)),
                       "spans are in order, and hold whole characters");
      done = span.end;
    }
    require_property(text::is_valid_utf8(output) && std::ssize(output) <= max_bytes,
                     "the output is bounded UTF-8");
  };
  return {seeds, run};
}

}  // namespace infer_dist
