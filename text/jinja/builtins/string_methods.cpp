#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/printing.h"

// Python's string methods. apply_method has already charged the arena for one pass over the subject.

namespace infer_dist::text::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

template <Casing casing>
Value recase(Call& call) {
  call.arena.step(call.subject.text().size());
  Text text;
  call.arena.append(text, call.subject.text(),
                    [](std::string_view part) { return change_case(part, casing); });
  return call.arena.keep(std::move(text));
}

template <bool (*holds)(char32_t)>
Value all_characters(Call& call) {
  std::string_view text = call.subject.text();
  while (!text.empty() && holds(first_code_point(text))) take_character(text);
  return Value::boolean(text.empty() && call.subject.is_true());
}

template <bool left, bool right>
Value strip_ends(Call& call) {
  std::string_view text = call.subject.text();
  const Value characters = call.get(0, "chars");
  if (characters.is(Kind::none))
    return Value::string(!left ? strip_right(text) : right ? strip(text) : strip_left(text));
  const std::string_view unwanted = characters.as_string();
  const auto goes = [&](std::string_view character) {
    call.arena.scan(unwanted);
    return find_text(unwanted, character) != nowhere;
  };
  while (left && !text.empty() && goes(text.substr(0, first_character_length(text)))) take_character(text);
  while (right && !text.empty() && goes(text.substr(text.size() - last_character_length(text)))) {
    text.remove_suffix(last_character_length(text));
  }
  return Value::string(text);
}

template <bool at_start>
bool has_end(Call& call, std::string_view end) {
  call.arena.scan(end);
  return at_start ? call.subject.text().starts_with(end) : call.subject.text().ends_with(end);
}

template <bool at_start>
Value has_any_end(Call& call) {
  const Value given = call.need(0, "prefix");
  return Value::boolean(
      std::ranges::any_of(given.is(Kind::tuple) ? given.items() : std::span(&given, 1),
                          [&](Value end) { return has_end<at_start>(call, end.as_string()); }));
}

template <bool at_start>
Value remove_end(Call& call) {
  const std::string_view text = call.subject.text();
  const std::string_view end = call.need(0, "prefix").as_string();
  const size_t length = has_end<at_start>(call, end) ? end.size() : 0;
  return Value::string(text.substr(at_start ? length : 0, text.size() - length));
}

// Splits at most `cuts` times, or without limit if that is negative. An empty separator matches around each
// character, as in str.replace.
std::vector<Value> cut_at(Arena& arena, std::string_view text, std::string_view separator, int64_t cuts) {
  std::vector<Value> pieces;
  for (; cuts != 0; cuts -= cuts > 0) {
    size_t at = find_text(text, separator);
    if (separator.empty() && !pieces.empty()) at = text.empty() ? nowhere : first_character_length(text);
    if (at == nowhere) break;
    arena.push(pieces, Value::string(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  pieces.push_back(Value::string(text));
  return pieces;
}

std::vector<Value> cut_at_spaces(Arena& arena, std::string_view text, int64_t cuts) {
  std::vector<Value> words;
  while (!(text = strip_left(text)).empty()) {
    const std::string_view start = text;
    while (!text.empty() && (std::ssize(words) == cuts || !is_space(first_code_point(text))))
      take_character(text);
    arena.push(words, Value::string(start.substr(0, start.size() - text.size())));
  }
  return words;
}

std::string_view backwards(Arena& arena, std::string_view text) {
  std::string reversed;
  for (; !text.empty(); text.remove_suffix(last_character_length(text))) {
    reversed += text.substr(text.size() - last_character_length(text));
  }
  return arena.keep(std::move(reversed)).text();
}

// Splitting from the right is done by splitting the reversed text.
std::vector<Value> split_text(Call& call, Value separator, int64_t cuts, bool from_right) {
  const auto facing = [&](std::string_view text) { return from_right ? backwards(call.arena, text) : text; };
  const std::string_view text = facing(call.subject.text());
  std::vector<Value> pieces = separator.is(Kind::none)
                                  ? cut_at_spaces(call.arena, text, cuts)
                                  : cut_at(call.arena, text, facing(separator.as_string()), cuts);
  if (!from_right) return pieces;
  // Map the pieces back to views of the subject, so that they keep its origins.
  for (Value& piece : pieces) {
    const size_t end = text.size() - (piece.text().data() - text.data());
    piece = Value::string(call.subject.text().substr(end - piece.text().size(), piece.text().size()));
  }
  std::ranges::reverse(pieces);
  return pieces;
}

Value as_separator(Value separator) {
  if (separator.is(Kind::string) && !separator.is_true()) fail("the separator is empty");
  return separator;
}

template <bool from_right>
Value split_method(Call& call) {
  const int64_t cuts = call.get(1, "maxsplit", Value::integer(-1)).as_integer();
  return call.arena.keep(Kind::list, split_text(call, as_separator(call.get(0, "sep")), cuts, from_right));
}

template <bool from_right>
Value partition_method(Call& call) {
  const Value separator = as_separator(Value::string(call.need(0, "sep").as_string()));
  std::vector<Value> pieces = split_text(call, separator, 1, from_right);
  if (pieces.size() == 2) return call.arena.keep(Kind::tuple, {pieces[0], separator, pieces[1]});
  pieces.insert(from_right ? pieces.begin() : pieces.end(), 2, Value::string(""));
  return call.arena.keep(Kind::tuple, std::move(pieces));
}

template <bool from_right, bool must_find>
Value find_method(Call& call) {
  const std::vector<Value> pieces =
      split_text(call, Value::string(call.need(0, "sub").as_string()), 1, from_right);
  if (must_find && pieces.size() == 1) fail("{} did not find the text", call.name);
  return Value::integer(pieces.size() == 1 ? -1 : count_characters(pieces[0].text()));
}

Value count_method(Call& call) {
  return Value::integer(
      std::ssize(cut_at(call.arena, call.subject.text(), call.need(0, "sub").as_string(), -1)) - 1);
}

Value joined(Arena& arena, const std::vector<Value>& pieces, std::string_view separator) {
  Text text;
  for (const Value& piece : pieces) {
    if (&piece != pieces.data()) arena.append(text, separator);
    arena.append(text, piece.as_string());
  }
  return arena.keep(std::move(text));
}

Value join_method(Call& call) {
  return joined(call.arena, items_of(call.arena, call.need(0, "iterable")), call.subject.text());
}

Value replace_method(Call& call) {
  const std::string_view old = call.need(0, "old").as_string();
  const int64_t count = call.get(2, "count", Value::integer(-1)).as_integer();
  return joined(call.arena, cut_at(call.arena, call.subject.text(), old, count),
                call.need(1, "new").as_string());
}

Value split_lines(Call& call) {
  const bool keep_ends = call.get(0, "keepends").is_true();
  std::vector<Value> lines;
  for (std::string_view text = call.subject.text(); !text.empty();) {
    const std::string_view start = text;
    while (!text.empty() && !is_line_break(first_code_point(text))) take_character(text);
    const size_t end_length = text.empty() ? 0 : text.starts_with("\r\n") ? 2 : first_character_length(text);
    call.arena.push(
        lines, Value::string(start.substr(0, start.size() - text.size() + (keep_ends ? end_length : 0))));
    text.remove_prefix(end_length);
  }
  return call.arena.keep(Kind::list, std::move(lines));
}

Value format_method(Call& call) {
  call.take_all();
  return format_braces(call.arena, call.subject.text(), call.positional, call.keywords);
}

constexpr Builtin string_method_table[] = {
    {"strip", strip_ends<true, true>},
    {"lstrip", strip_ends<true, false>},
    {"rstrip", strip_ends<false, true>},
    {"startswith", has_any_end<true>},
    {"endswith", has_any_end<false>},
    {"removeprefix", remove_end<true>},
    {"removesuffix", remove_end<false>},
    {"split", split_method<false>},
    {"rsplit", split_method<true>},
    {"partition", partition_method<false>},
    {"rpartition", partition_method<true>},
    {"splitlines", split_lines},
    {"find", find_method<false, false>},
    {"rfind", find_method<true, false>},
    {"index", find_method<false, true>},
    {"rindex", find_method<true, true>},
    {"count", count_method},
    {"join", join_method},
    {"replace", replace_method},
    {"format", format_method},
    {"lower", recase<Casing::lower>},
    {"upper", recase<Casing::upper>},
    {"capitalize", recase<Casing::capitalize>},
    {"title", recase<Casing::title>},
    {"isspace", all_characters<is_space>},
    {"isalpha", all_characters<is_letter>},
    {"isdecimal", all_characters<is_decimal>},
};

}  // namespace

std::span<const Builtin> string_methods() { return string_method_table; }

}  // namespace infer_dist::text::jinja
