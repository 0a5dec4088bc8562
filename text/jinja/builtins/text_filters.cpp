#include <algorithm>
#include <cmath>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

// The filters of strings and other scalars, such as trim, tojson and default.

namespace infer_dist::text::jinja {
namespace {

Value as_text(Arena& arena, Value value) { return Value::string(to_text(arena, value)); }

Value string_method(Call& call, std::string_view method, std::vector<Value> arguments = {}) {
  return apply_method({call.arena, method, as_text(call.arena, call.subject), std::move(arguments)});
}

Value method_of_same_name(Call& call) { return string_method(call, call.name); }

Value replace_filter(Call& call) {
  std::vector<Value> arguments = {as_text(call.arena, call.need(0, "old")),
                                  as_text(call.arena, call.need(1, "new"))};
  if (const Value count = call.get(2, "count"); !count.is(Kind::none)) arguments.push_back(count);
  return string_method(call, "replace", std::move(arguments));
}

// The `title` filter. Unlike str.title, it begins a word only after a space, a hyphen or an opening bracket.
std::string title_case(std::string_view text) {
  const auto separates = [](std::string_view rest) {
    return is_space(first_code_point(rest)) ||
           std::string_view("-({[<").find(rest[0]) != std::string_view::npos;
  };
  std::string title;
  while (!text.empty()) {
    const bool begins_word = !separates(text);
    title += change_case(take_character(text), begins_word ? Casing::upper : Casing::lower);
    const std::string_view rest = text;
    while (begins_word && !text.empty() && !separates(text)) take_character(text);
    title += change_case(rest.substr(0, rest.size() - text.size()), Casing::lower);
  }
  return title;
}

Value title_filter(Call& call) {
  const std::string_view text = to_text(call.arena, call.subject);
  call.arena.step(text.size());
  Text title;
  call.arena.append(title, text, title_case);
  return call.arena.keep(std::move(title));
}

std::string_view indentation(Arena& arena, Value width) {
  return (width.is(Kind::string)
              ? width
              : compute(arena, "*", Value::string(" "), Value::integer(width.as_integer())))
      .text();
}

Value indent_filter(Call& call) {
  const std::string_view indent = indentation(call.arena, call.get(0, "width", Value::integer(4)));
  const bool first = call.get(1, "first").is_true();
  const bool blank = call.get(2, "blank").is_true();
  call.subject = call.arena.concatenate(call.subject.as_string(), "\n");
  const std::span<const Value> lines = string_method(call, "splitlines").items();
  Text text;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) call.arena.append(text, "\n");
    if (is_first ? first : blank || line.is_true()) call.arena.append(text, indent);
    call.arena.append(text, line.text());
  }
  return call.arena.keep(std::move(text));
}

Value format_filter(Call& call) {
  call.taken = call.positional.size();
  return format_percents(call.arena, to_text(call.arena, call.subject), {Kind::tuple, call.positional});
}

Value json_filter(Call& call) {
  JsonStyle style{.ensure_ascii = call.get(0, "ensure_ascii").is_true(),
                  .sort_keys = call.get(3, "sort_keys").is_true()};
  if (const Value indent = call.get(1, "indent"); !indent.is(Kind::none)) {
    style.indent = indentation(call.arena, indent);
    style.item_separator = ",";
  }
  if (const Value given = call.get(2, "separators"); !given.is(Kind::none)) {
    const std::vector<Value> separators = items_of(call.arena, given);
    if (separators.size() != 2) fail("tojson takes two separators");
    style.item_separator = separators[0].as_string();
    style.key_separator = separators[1].as_string();
  }
  return to_json(call.arena, call.subject, style);
}

Value default_filter(Call& call) {
  const Value fallback = call.get(0, "default_value", Value::string(""));
  const bool replaces_false = call.get(1, "boolean").is_true();
  return call.subject.is(Kind::undefined) || (replaces_false && !call.subject.is_true()) ? fallback
                                                                                         : call.subject;
}

// The subject as a number, parsed if it is a string. Returns nullopt if it is not one.
std::optional<Value> read_number(Call& call) {
  if (call.subject.is(Kind::undefined, Kind::huge_integer)) call.subject.reject("a number");
  if (call.subject.is_number()) return call.subject;
  if (!call.subject.is(Kind::string)) return std::nullopt;
  call.arena.scan(call.subject.text());
  std::string_view text = strip(call.subject.text());
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const auto whole = spelled_number<int64_t>(text)) return Value::integer(*whole);
  if (const auto real = spelled_number<double>(text)) return Value::real(*real);
  // Python also parses underscores, digits of other scripts, and numbers too large for a double. Reject those
  // as unsupported rather than give a different result.
  bool may_be_number = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view character = take_character(rest);
    const bool digit = is_decimal(first_code_point(character));
    if (!digit && character.find_first_of("_+-.eE") == std::string_view::npos) return std::nullopt;
    may_be_number = may_be_number || digit;
  }
  if (may_be_number) refuse("reading {} as a number", quote(text));
  return std::nullopt;
}

Value integer_filter(Call& call) {
  const Value fallback = call.get(0, "default", Value::integer(0));
  const std::optional<Value> number = read_number(call);
  if (!number || std::isnan(number->as_real())) return fallback;
  if (number->is_whole()) return Value::integer(number->as_integer());
  if (std::abs(number->as_real()) >= 0x1p63) refuse("computing with an integer beyond 64 bits");
  return Value::integer(static_cast<int64_t>(number->as_real()));
}

Value real_filter(Call& call) {
  const Value fallback = call.get(0, "default", Value::real(0));
  const std::optional<Value> number = read_number(call);
  return number ? Value::real(number->as_real()) : fallback;
}

Value absolute_filter(Call& call) {
  return compute(call.arena, "*", call.subject,
                 Value::integer(std::signbit(call.subject.as_real()) ? -1 : 1));
}

constexpr Builtin text_filter_table[] = {
    {"trim", [](Call& call) { return string_method(call, "strip", {call.get(0, "chars")}); }},
    {"tojson", json_filter},
    {"string",
     [](Call& call) {
       return call.subject.is(Kind::markup) ? call.subject : as_text(call.arena, call.subject);
     }},
    {"safe", [](Call& call) { return Value(Kind::markup, to_text(call.arena, call.subject)); }},
    {"default", default_filter},
    {"d", default_filter},
    {"lower", method_of_same_name},
    {"upper", method_of_same_name},
    {"capitalize", method_of_same_name},
    {"title", title_filter},
    {"replace", replace_filter},
    {"indent", indent_filter},
    {"format", format_filter},
    {"int", integer_filter},
    {"float", real_filter},
    {"abs", absolute_filter},
};

}  // namespace

std::span<const Builtin> text_filters() { return text_filter_table; }

}  // namespace infer_dist::text::jinja
