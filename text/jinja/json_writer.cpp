#include <algorithm>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace infer_dist::text::jinja {
namespace {

std::string escape_for_json(std::string_view text, bool ensure_ascii) {
  constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  std::string literal;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const auto code = static_cast<uint32_t>(first_code_point(character));
    if (const size_t found = escaped.find(character[0]); found != std::string_view::npos) {
      literal += {'\\', letters[found]};
    } else if (code >= ' ' && (code <= '~' || !ensure_ascii)) {
      literal += character;
    } else if (code < 0x10000) {
      literal += fmt::format("\\u{:04x}", code);
    } else {
      literal += fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    }
  }
  return literal;
}

struct JsonWriter {
  Arena& arena;
  const JsonStyle& style;
  Text json;

  std::string_view scalar(Value value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (!value.is(Kind::integer, Kind::huge_integer, Kind::real))
      value.reject("something that JSON can hold");
    if (!value.is(Kind::real) || std::isfinite(value.as_real())) return to_text(arena, value);
    return std::isnan(value.as_real()) ? "NaN" : value.as_real() > 0 ? "Infinity" : "-Infinity";
  }

  void break_line(int depth) {
    if (!style.indent) return;
    arena.append(json, "\n");
    for (; depth > 0; --depth) arena.append(json, *style.indent);
  }

  void write_string(std::string_view text) {
    arena.append(json, "\"");
    arena.append(json, text,
                 [&](std::string_view part) { return escape_for_json(part, style.ensure_ascii); });
    arena.append(json, "\"");
  }

  void write(Value value, int depth) {
    const Arena::DepthGuard guard(arena);
    if (value.is(Kind::string)) return write_string(value.text());
    if (!value.is(Kind::list, Kind::tuple, Kind::dict)) return arena.append(json, scalar(value));
    const bool is_dict = value.is(Kind::dict);
    std::vector<Value> items = is_dict ? pairs_of(value) : items_of(arena, value);
    if (is_dict && style.sort_keys) {
      std::ranges::stable_sort(items, [&](Value a, Value b) { return compare(arena, "<", a, b); });
    }
    arena.append(json, is_dict ? "{" : "[");
    for (const Value& item : items) {
      if (&item != items.data()) arena.append(json, style.item_separator);
      break_line(depth + 1);
      if (is_dict) {
        const Value key = item.items()[0];
        write(key.is(Kind::string) ? key : Value::string(scalar(key)), depth);
        arena.append(json, style.key_separator);
      }
      write(is_dict ? item.items()[1] : item, depth + 1);
    }
    if (!items.empty()) break_line(depth);
    arena.append(json, is_dict ? "}" : "]");
  }
};

}  // namespace

Value to_json(Arena& arena, Value value, const JsonStyle& style) {
  JsonWriter writer{arena, style};
  writer.write(value, 0);
  return arena.keep(std::move(writer.json));
}

}  // namespace infer_dist::text::jinja
