#include "text/jinja/printing.h"

#include <cmath>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {
namespace {

std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  // fmt prints the same digits as Python, and switches to an exponent at the same magnitudes.
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// Escapes text for a Python string literal whose quote character is `mark`.
std::string escape_for_python(std::string_view text, char mark) {
  std::string literal;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const auto code = static_cast<uint32_t>(first_code_point(character));
    if (character[0] == mark || code == '\\') literal += '\\';
    if (code == '\n' || code == '\r' || code == '\t') {
      literal += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (is_printable(code)) {
      literal += character;
    } else if (code < 0x100) {
      literal += fmt::format("\\x{:02x}", code);
    } else {
      literal += code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  }
  return literal;
}

void append_string_literal(Arena& arena, Text& text, std::string_view string) {
  const auto has = [&](char letter) { return string.find(letter) != std::string_view::npos; };
  const std::string_view mark = has('\'') && !has('"') ? "\"" : "'";
  arena.append(text, mark);
  arena.append(text, string, [&](std::string_view part) { return escape_for_python(part, mark[0]); });
  arena.append(text, mark);
}

// Python's repr().
void append_literal(Arena& arena, Text& text, Value value) {
  const Arena::DepthGuard guard(arena);
  switch (value.kind()) {
    case Kind::none:
    case Kind::undefined: return arena.append(text, value.type_name());
    case Kind::boolean: return arena.append(text, value.is_true() ? "True" : "False");
    case Kind::integer: return arena.append(text, std::to_string(value.as_integer()));
    case Kind::huge_integer: return arena.append(text, value.text());
    case Kind::real: return arena.append(text, real_text(value.as_real()));
    case Kind::string: return append_string_literal(arena, text, value.text());
    case Kind::list:
    case Kind::tuple:
    case Kind::dict: break;
    default: refuse("printing a {}", value.type_name());
  }
  const std::span<const Value> items = value.items();
  const std::string_view brackets = value.is(Kind::list) ? "[]" : value.is(Kind::dict) ? "{}" : "()";
  arena.append(text, brackets.substr(0, 1));
  for (size_t at = 0; at < items.size(); ++at) {
    if (at > 0) arena.append(text, value.is(Kind::dict) && at % 2 == 1 ? ": " : ", ");
    append_literal(arena, text, items[at]);
  }
  if (value.is(Kind::tuple) && items.size() == 1) arena.append(text, ",");
  arena.append(text, brackets.substr(1));
}

// Moves the text before the first of `marks` from `format` to `text`. Returns false if no mark is left.
bool copy_until(Arena& arena, Text& text, std::string_view& format, std::string_view marks) {
  const std::string_view plain = format.substr(0, format.find_first_of(marks));
  arena.append(text, plain);
  format.remove_prefix(plain.size());
  return !format.empty();
}

}  // namespace

std::string_view to_text(Arena& arena, Value value) {
  if (value.is(Kind::string, Kind::markup)) return value.text();
  if (!arena.limits().prints_missing) {
    if (value.is(Kind::none)) fail("it prints a null value; for an empty text, write (NAME or '')");
    if (value.is(Kind::undefined) && value.text() != if_without_else) value.reject("a text");
  }
  if (value.is(Kind::undefined)) return {};
  Text text;
  append_literal(arena, text, value);
  return arena.keep(std::move(text)).text();
}

Value format_percents(Arena& arena, std::string_view format, Value arguments) {
  std::span<const Value> rest = arguments.is(Kind::tuple) ? arguments.items() : std::span(&arguments, 1);
  Text text;
  for (; copy_until(arena, text, format, "%"); format.remove_prefix(2)) {
    if (format.starts_with("%%")) {
      arena.append(text, "%");
      continue;
    }
    if (rest.empty()) fail("the format {} lacks an argument", quote(format));
    if (format.starts_with("%s")) {
      arena.append(text, to_text(arena, rest.front()));
    } else if (format.starts_with("%r")) {
      append_literal(arena, text, rest.front());
    } else if (format.starts_with("%d") && rest.front().is_whole()) {
      arena.append(text, std::to_string(rest.front().as_integer()));
    } else {
      refuse("the format {} for a {}", quote(format), rest.front().type_name());
    }
    rest = rest.subspan(1);
  }
  // Python lets one argument go unused if it can be indexed, since it may be a mapping.
  if (!rest.empty() && !arguments.is(Kind::dict, Kind::list, Kind::range, Kind::undefined)) {
    fail("a format has too many arguments");
  }
  return arena.keep(std::move(text));
}

Value format_braces(Arena& arena, std::string_view format, std::span<const Value> positional,
                    std::span<const Value> keywords) {
  Text text;
  for (size_t next = 0; copy_until(arena, text, format, "{}");) {
    if (format.starts_with("{{") || format.starts_with("}}")) {
      arena.append(text, format.substr(0, 1));
      format.remove_prefix(2);
      continue;
    }
    const size_t end = format.find_first_of("{}:!.[", 1);
    if (format[0] == '}' || end == std::string_view::npos) fail("a format has a single {}", format[0]);
    if (format[end] != '}') refuse("the format {}", quote(format));
    const std::string_view name = format.substr(1, end - 1);
    arena.scan(name);
    const std::optional<size_t> index = name.empty() ? next++ : spelled_number<size_t>(name);
    const Value* argument = index ? nullptr : find_entry(arena, keywords, Value::string(name));
    if (index && *index < positional.size()) argument = &positional[*index];
    if (argument == nullptr) fail("the format {} lacks an argument", quote(format));
    arena.append(text, to_text(arena, *argument));
    format.remove_prefix(end + 1);
  }
  return arena.keep(std::move(text));
}

}  // namespace infer_dist::text::jinja
