// The global functions of templates, such as range, namespace and strftime_now.

#include <algorithm>
#include <array>
#include <ctime>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/error.h"
#include "text/jinja/printing.h"

namespace infer_dist::text::jinja {
namespace {

// The last three count as defined, as in Jinja, but calling them is not supported.
constexpr std::string_view function_names[] = {"namespace", "raise_exception", "range",  "strftime_now",
                                               "dict",      "cycler",          "joiner", "lipsum"};
constexpr size_t longest_range = 100'000;  // the limit of Jinja's sandbox

std::vector<Value> given_entries(Call& call) {
  std::vector<Value> entries;
  if (!call.positional.empty()) {
    const Value source = call.positional[0];
    if (source.is(Kind::undefined)) source.reject("a dict");
    for (const Value item : source.is(Kind::dict) ? pairs_of(source) : items_of(call.arena, source)) {
      const std::vector<Value> pair = items_of(call.arena, item);
      if (pair.size() != 2) fail("{} takes pairs", call.name);
      set_entry(call.arena, entries, pair[0], pair[1]);
    }
    ++call.taken;
  }
  for (size_t at = 0; at < call.keywords.size(); at += 2, ++call.taken) {
    set_entry(call.arena, entries, call.keywords[at], call.keywords[at + 1]);
  }
  return entries;
}

Value make_range(Call& call) {
  const size_t stop_at = call.positional.size() > 1 ? 1 : 0;
  int64_t next = stop_at == 1 ? call.need(0, "start").as_integer() : 0;
  const int64_t stop = call.need(stop_at, "stop").as_integer();
  const int64_t step = call.get(2, "step", Value::integer(1)).as_integer();
  if (step == 0) fail("a range's step cannot be zero");
  std::vector<Value> items;
  while (step > 0 ? next < stop : next > stop) {
    if (items.size() == longest_range) fail("a range has more than {} items", longest_range);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return call.arena.keep(Kind::range, std::move(items));
}

// Implements strftime_now. It uses UTC, so that a job can resume on a host in another time zone.
Value format_time(Call& call, std::time_t now) {
  constexpr std::string_view directives = "aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%";
  std::tm parts{};
  if (gmtime_r(&now, &parts) == nullptr) fail("the job's date is out of range");
  Text text;
  for (std::string_view format = call.need(0, "format").as_string(); !format.empty();) {
    const size_t length = format[0] != '%' ? format.find('%') : format.starts_with("%-") ? 3 : 2;
    const std::string_view piece = format.substr(0, length);
    format.remove_prefix(piece.size());
    if (piece[0] != '%') {
      call.arena.append(text, piece);
      continue;
    }
    if (piece.size() < length || directives.find(piece.back()) == std::string_view::npos) {
      refuse("the time format {}", quote(piece));
    }
    std::array<char, 64> field{};
    const size_t written = std::strftime(field.data(), field.size(), std::string(piece).c_str(), &parts);
    call.arena.append(text, {field.data(), written});
  }
  return call.arena.keep(std::move(text));
}

Value run_function(Call& call, int64_t now) {
  if (call.name == "raise_exception") {
    fail("it raises {}", quote(to_text(call.arena, call.need(0, "message"))));
  }
  if (call.name == "range") return make_range(call);
  if (call.name == "strftime_now") return format_time(call, now);
  if (call.name == "dict") return call.arena.keep(Kind::dict, given_entries(call));
  if (call.name != "namespace") refuse("the function {}", quote(call.name));
  auto& space = call.arena.make<Namespace>();
  space.entries = given_entries(call);
  return {Kind::name_space, space};
}

}  // namespace

bool is_function(std::string_view name) { return std::ranges::count(function_names, name) > 0; }

Value apply_function(Call call, int64_t now) {
  const Value result = run_function(call, now);
  call.check_all_taken();
  return result;
}

}  // namespace infer_dist::text::jinja
