// The filters of lists, dicts and other iterables, such as map, selectattr and sort.

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace infer_dist::text::jinja {
namespace {

// Resolves a filter's `attribute` argument. `path` is None for the item itself, an index, or a dotted path
// such as "function.arguments.0". Unless `fallback` is None, it replaces a missing value.
Value follow_path(Arena& arena, Value item, Value path, Value fallback = {}) {
  if (path.is(Kind::none)) return item;
  const Value keys = path.is(Kind::string) ? apply_method({arena, "split", path, {Value::string(".")}})
                                           : Value(Kind::list, std::span(&path, 1));
  for (Value key : keys.items()) {
    if (const auto index = key.is(Kind::string) ? spelled_number<uint32_t>(key.text()) : std::nullopt) {
      key = Value::integer(*index);
    }
    item = item_of(arena, item, key);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  }
  return item;
}

struct KeyedItem {
  Value key;
  Value item;
};

// Pairs each item with its sort key.
std::vector<KeyedItem> with_keys(Arena& arena, const std::vector<Value>& items, Value case_sensitive,
                                 Value path) {
  std::vector<KeyedItem> keyed;
  keyed.reserve(items.size());
  for (const Value item : items) {
    const Value key = follow_path(arena, item, path);
    const bool lower = key.is(Kind::string) && !case_sensitive.is_true();
    keyed.push_back({lower ? apply_method({arena, "lower", key}) : key, item});
  }
  return keyed;
}

Value sorted(Arena& arena, std::vector<KeyedItem> keyed, Value reverse) {
  std::ranges::stable_sort(keyed, [&](const KeyedItem& one, const KeyedItem& other) {
    return !equal(arena, one.key, other.key) &&
           compare(arena, reverse.is_true() ? ">" : "<", one.key, other.key);
  });
  std::vector<Value> items(keyed.size());
  std::ranges::transform(keyed, items.begin(), &KeyedItem::item);
  return arena.keep(Kind::list, std::move(items));
}

std::vector<Value> subject_items(Call& call) { return items_of(call.arena, call.subject); }

Value sort_filter(Call& call) {
  const Value path = call.get(2, "attribute");
  if (path.is(Kind::string) && compare(call.arena, "in", Value::string(","), path))
    refuse("sorting by several attributes");
  return sorted(call.arena, with_keys(call.arena, subject_items(call), call.get(1, "case_sensitive"), path),
                call.get(0, "reverse"));
}

std::vector<Value> subject_pairs(Call& call) {
  if (!call.subject.is(Kind::dict)) call.subject.reject("a dict");
  return pairs_of(call.subject);
}

Value sort_dict_filter(Call& call) {
  const std::string_view by = call.get(1, "by", Value::string("key")).as_string();
  if (by != "key" && by != "value") fail("dictsort sorts by key or by value");
  return sorted(call.arena,
                with_keys(call.arena, subject_pairs(call), call.get(0, "case_sensitive"),
                          Value::integer(by == "value")),
                call.get(2, "reverse"));
}

std::vector<KeyedItem> keyed_subject(Call& call) {
  return with_keys(call.arena, subject_items(call), call.get(0, "case_sensitive"), call.get(1, "attribute"));
}

Value extreme_filter(Call& call) {
  const std::vector<KeyedItem> keyed = keyed_subject(call);
  const auto best = std::ranges::min_element(keyed, [&](const KeyedItem& one, const KeyedItem& other) {
    return compare(call.arena, call.name == "min" ? "<" : ">", one.key, other.key);
  });
  return best == keyed.end() ? Value::undefined(call.name) : best->item;
}

Value unique_filter(Call& call) {
  std::vector<Value> seen;
  std::vector<Value> items;
  for (const auto& [key, item] : keyed_subject(call)) {
    set_entry(call.arena, seen, key, {});
    if (seen.size() > 2 * items.size()) items.push_back(item);
  }
  return make_generator(call.arena, std::move(items));
}

// As in Jinja, `map` and the `select` family treat a falsy subject, such as None, as an empty list.
std::vector<Value> items_unless_false(Call& call) {
  return call.subject.is_true() ? subject_items(call) : std::vector<Value>();
}

Value map_filter(Call& call) {
  std::vector<Value> items = items_unless_false(call);
  if (call.positional.empty()) {
    const Value path = call.need(0, "attribute");
    const Value fallback = call.get(1, "default");
    for (Value& item : items) item = follow_path(call.arena, item, path, fallback);
  } else {
    call.take_all();
    for (Value& item : items) item = apply_filter(call.forward(call.positional[0].as_string(), item, 1));
  }
  return make_generator(call.arena, std::move(items));
}

template <bool wanted, bool by_attribute>
Value select_filter(Call& call) {
  const Value path = by_attribute ? call.need(0, "attribute") : Value();
  constexpr size_t test = by_attribute ? 1 : 0;
  call.take_all();
  std::vector<Value> items = items_unless_false(call);
  std::erase_if(items, [&](Value item) {
    item = follow_path(call.arena, item, path);
    if (call.positional.size() > test)
      item = apply_test(call.forward(call.positional[test].as_string(), item, test + 1));
    return item.is_true() != wanted;
  });
  return make_generator(call.arena, std::move(items));
}

Value join_filter(Call& call) {
  const Value separator = Value::string(to_text(call.arena, call.get(0, "d", Value::string(""))));
  const Value path = call.get(1, "attribute");
  std::vector<Value> items = subject_items(call);
  for (Value& item : items) item = Value::string(to_text(call.arena, follow_path(call.arena, item, path)));
  return apply_method({call.arena, "join", separator, {Value(Kind::list, items)}});
}

Value sum_filter(Call& call) {
  const Value path = call.get(0, "attribute");
  Value sum = call.get(1, "start", Value::integer(0));
  for (const Value item : subject_items(call)) {
    sum = compute(call.arena, "+", sum, follow_path(call.arena, item, path));
    // Float sums are rejected because Python versions round them differently.
    if (sum.is(Kind::real, Kind::string)) refuse("the sum of {} values", sum.type_name());
  }
  return sum;
}

Value first_filter(Call& call) {
  const Value* item = Iterator(call.arena, call.subject).next();
  return item != nullptr ? *item : Value::undefined("the first item");
}

Value last_filter(Call& call) {
  if (call.subject.is(Kind::generator)) call.subject.reject("a sequence");
  const std::vector<Value> items = subject_items(call);
  return items.empty() ? Value::undefined("the last item") : items.back();
}

Value reverse_filter(Call& call) {
  if (call.subject.is(Kind::string)) return slice_of(call.arena, call.subject, {}, {}, Value::integer(-1));
  std::vector<Value> items = subject_items(call);
  std::ranges::reverse(items);
  return call.subject.is(Kind::generator) ? call.arena.keep(Kind::list, std::move(items))
                                          : make_generator(call.arena, std::move(items));
}

Value items_filter(Call& call) {
  return make_generator(call.arena,
                        call.subject.is(Kind::undefined) ? std::vector<Value>() : subject_pairs(call));
}

Value length_filter(Call& call) { return Value::integer(length_of(call.arena, call.subject)); }

constexpr Builtin sequence_filter_table[] = {
    {"length", length_filter},
    {"count", length_filter},
    {"list", [](Call& call) { return call.arena.keep(Kind::list, subject_items(call)); }},
    {"items", items_filter},
    {"join", join_filter},
    {"first", first_filter},
    {"last", last_filter},
    {"map", map_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"reverse", reverse_filter},
    {"sort", sort_filter},
    {"dictsort", sort_dict_filter},
    {"unique", unique_filter},
    {"min", extreme_filter},
    {"max", extreme_filter},
    {"sum", sum_filter},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return sequence_filter_table; }

}  // namespace infer_dist::text::jinja
