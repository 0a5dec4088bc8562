#include "text/jinja/access.h"

#include <algorithm>
#include <optional>

#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"

namespace infer_dist::text::jinja {
namespace {

// All methods that the sandbox exposes, even those that we do not implement, because a method shadows a key:
// `schema.items` is the method.
std::string_view method_names(Kind kind) {
  switch (kind) {
    case Kind::string:
      return "capitalize casefold center count encode endswith expandtabs find format format_map index "
             "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace "
             "istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix "
             "replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip "
             "swapcase title translate upper zfill";
    case Kind::list: return "copy count index";
    case Kind::tuple:
    case Kind::range: return "count index";
    case Kind::dict: return "copy fromkeys get items keys values";
    case Kind::loop: return "changed cycle";
    default: return {};
  }
}

bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const size_t length = std::min(words.find(' '), words.size());
    if (words.substr(0, length) == word) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

std::optional<Value> loop_attribute(Arena& arena, Loop& loop, std::string_view name) {
  const int64_t index = loop.index;
  if (name == "index0" || name == "index") return Value::integer(index + (name == "index"));
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(!loop.has(arena, index + 1));
  if (name == "length") return Value::integer(loop.length(arena));
  if (name == "revindex0" || name == "revindex") {
    return Value::integer(loop.length(arena) - index - (name == "revindex0"));
  }
  if (name == "previtem" && index > 0) return loop.items[index - 1];
  if (name == "nextitem" && loop.has(arena, index + 1)) return loop.items[index + 1];
  if (name == "depth0" || name == "depth") return Value::integer(name == "depth");
  return std::nullopt;
}

std::optional<Value> python_attribute(Arena& arena, Value owner, std::string_view name) {
  if (has_word(method_names(owner.kind()), name))
    return arena.keep(Kind::method, {owner, Value::string(name)});
  // The sandbox makes a dict's mutating methods undefined, and they still shadow keys of the same name.
  if (owner.is(Kind::dict) && has_word("clear pop popitem setdefault update", name)) {
    return Value::undefined(name);
  }
  if (owner.is(Kind::loop)) return loop_attribute(arena, owner.object<Loop>(), name);
  if (owner.is(Kind::name_space)) {
    const Value* found = find_entry(arena, owner.object<Namespace>().entries, Value::string(name));
    if (found != nullptr) return *found;
  }
  if (owner.is(Kind::macro) || (owner.is_number() && has_word("real imag numerator denominator", name)) ||
      (owner.is(Kind::range) && has_word("start stop step", name))) {
    refuse("the attribute {}.{}", owner.type_name(), name.substr(0, 100));
  }
  return std::nullopt;
}

// The indices that a slice selects.
struct Stride {
  int64_t first;
  int64_t count;
  int64_t step;
};

Stride resolve_slice(int64_t length, Value start, Value stop, Value step_value) {
  const int64_t step =
      step_value.is(Kind::none) ? 1 : std::clamp(step_value.as_integer(), -length - 1, length + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto bound = [&](Value given, int64_t fallback) {
    if (given.is(Kind::none)) return fallback;
    const int64_t index = given.as_integer();
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const int64_t first = bound(start, step > 0 ? lowest : highest);
  const int64_t distance = (bound(stop, step > 0 ? highest : lowest) - first) * (step > 0 ? 1 : -1);
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
}

std::string_view characters_at(std::string_view text, int64_t first, int64_t count) {
  for (; first > 0; --first) take_character(text);
  std::string_view rest = text;
  for (; count > 0; --count) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

}  // namespace

const Value* find_entry(Arena& arena, std::span<const Value> entries, Value key) {
  for (size_t at = 0; at < entries.size(); at += 2) {
    if (equal(arena, entries[at], key)) return &entries[at + 1];
  }
  return nullptr;
}

void set_entry(Arena& arena, std::vector<Value>& entries, Value key, Value value) {
  if (const Value* found = find_entry(arena, entries, as_key(arena, key))) {
    entries[found - entries.data()] = value;
    return;
  }
  arena.push(entries, key);
  arena.push(entries, value);
}

Value as_key(Arena& arena, Value value) {
  const Arena::DepthGuard guard(arena);
  if (value.is(Kind::list, Kind::dict, Kind::view)) value.reject("a key that can be hashed");
  if (value.is(Kind::tuple)) {
    for (const Value item : value.items()) as_key(arena, item);
  }
  return value;
}

std::vector<Value> pairs_of(Value dict) {
  std::vector<Value> pairs;
  for (size_t at = 0; at < dict.items().size(); at += 2)
    pairs.emplace_back(Kind::tuple, dict.items().subspan(at, 2));
  return pairs;
}

Value make_generator(Arena& arena, std::vector<Value> items) {
  auto& generator = arena.make<Generator>();
  generator.rest = arena.keep(Kind::list, std::move(items)).items();
  return {Kind::generator, generator};
}

Iterator::Iterator(Arena& arena, Value iterable) : arena_(arena) {
  std::vector<Value> made;
  switch (iterable.kind()) {
    case Kind::undefined: return;
    case Kind::list:
    case Kind::tuple:
    case Kind::range:
    case Kind::view: rest_ = iterable.items(); return;
    case Kind::generator: generator_ = &iterable.object<Generator>(); return;
    case Kind::dict:
      for (size_t at = 0; at < iterable.items().size(); at += 2) made.push_back(iterable.items()[at]);
      break;
    case Kind::string:
      for (std::string_view text = iterable.text(); !text.empty();) {
        arena.push(made, Value::string(take_character(text)));
      }
      break;
    case Kind::loop: refuse("iterating over loop");
    default: iterable.reject("something iterable");
  }
  rest_ = arena.keep(Kind::list, std::move(made)).items();
}

const Value* Iterator::next() {
  std::span<const Value>& rest = generator_ != nullptr ? generator_->rest : rest_;
  if (rest.empty()) return nullptr;
  arena_.step();
  const Value* item = rest.data();
  rest = rest.subspan(1);
  return item;
}

std::vector<Value> items_of(Arena& arena, Value iterable) {
  std::vector<Value> items;
  for (Iterator iterator(arena, iterable); const Value* item = iterator.next();) items.push_back(*item);
  return items;
}

int64_t length_of(Arena& arena, Value value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::loop)) return value.object<Loop>().length(arena);
  if (value.is(Kind::dict)) return std::ssize(value.items()) / 2;
  if (value.is(Kind::list, Kind::tuple, Kind::range, Kind::view)) return std::ssize(value.items());
  if (!value.is(Kind::string)) value.reject("something with a length");
  arena.scan(value.text());
  return count_characters(value.text());
}

bool Loop::has(Arena& arena, int64_t position) {
  while (position >= std::ssize(items)) {
    const Value* item = draw();
    if (item == nullptr) return false;
    arena.push(items, *item);
  }
  return true;
}

int64_t Loop::length(Arena& arena) {
  has(arena, INT64_MAX);
  return std::ssize(items);
}

Value attribute_of(Arena& arena, Value owner, std::string_view name) {
  if (owner.is(Kind::undefined, Kind::markup)) owner.reject("an object");
  if (const std::optional<Value> attribute = python_attribute(arena, owner, name)) return *attribute;
  const Value* found = owner.is(Kind::dict) ? find_entry(arena, owner.items(), Value::string(name)) : nullptr;
  return found != nullptr ? *found : Value::undefined(name);
}

Value item_of(Arena& arena, Value owner, Value key) {
  if (owner.is(Kind::dict)) {
    if (const Value* found = find_entry(arena, owner.items(), key)) return *found;
  } else if (owner.is(Kind::string, Kind::list, Kind::tuple, Kind::range) && key.is_whole()) {
    const int64_t length = length_of(arena, owner);
    const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      return owner.is(Kind::string) ? Value::string(characters_at(owner.text(), index, 1))
                                    : owner.items()[index];
    }
  }
  if (owner.is(Kind::undefined, Kind::markup)) owner.reject("an object");
  if (!key.is(Kind::string)) return Value::undefined("an item");
  return python_attribute(arena, owner, key.text()).value_or(Value::undefined(key.text()));
}

Value slice_of(Arena& arena, Value owner, Value start, Value stop, Value step) {
  if (!owner.is(Kind::string, Kind::list, Kind::tuple, Kind::range)) owner.reject("a sequence to slice");
  const Stride stride = resolve_slice(length_of(arena, owner), start, stop, step);
  if (stride.step == 1) {
    if (owner.is(Kind::string)) return Value::string(characters_at(owner.text(), stride.first, stride.count));
    return {owner.kind(), owner.items().subspan(stride.first, stride.count)};
  }
  const std::vector<Value> all = items_of(arena, owner);
  std::vector<Value> items(stride.count);
  for (int64_t index = 0; index < stride.count; ++index)
    items[index] = all[stride.first + index * stride.step];
  if (!owner.is(Kind::string)) return arena.keep(owner.kind(), std::move(items));
  Text text;
  for (const Value character : items) arena.append(text, character.text());
  return arena.keep(std::move(text));
}

}  // namespace infer_dist::text::jinja
