#pragma once

#include <functional>

#include "text/jinja/arena.h"

// Attribute access, indexing, slicing and iteration of values, by the rules of Jinja's immutable sandbox.

namespace infer_dist::text::jinja {

// Looks up a key in `entries`, which alternate keys and values as in a dict. Returns null if it is absent.
const Value* find_entry(Arena& arena, std::span<const Value> entries, Value key);
// Inserts or overwrites. An existing key keeps its position, as in Python.
void set_entry(Arena& arena, std::vector<Value>& entries, Value key, Value value);
// Returns `value`, or fails if Python could not hash it.
Value as_key(Arena& arena, Value value);
// A (key, value) tuple for each of a dict's entries.
std::vector<Value> pairs_of(Value dict);

struct Namespace : Object {
  std::vector<Value> entries;
};

// The result of filters such as `map`. As in Python, it is always truthy, has no length, and yields each item
// only once.
struct Generator : Object {
  std::span<const Value> rest;
};
Value make_generator(Arena& arena, std::vector<Value> items);

class Iterator {
 public:
  // Fails for a value that is not iterable.
  Iterator(Arena& arena, Value iterable);
  // Returns null at the end.
  const Value* next();

 private:
  Arena& arena_;
  std::span<const Value> rest_;
  Generator* generator_ = nullptr;  // if set, items are consumed from it instead of `rest_`
};
std::vector<Value> items_of(Arena& arena, Value iterable);
int64_t length_of(Arena& arena, Value value);

// Jinja's `loop` variable. Items are fetched lazily, since the loop's body can change what its `if` condition
// says about later items.
struct Loop : Object {
  std::function<const Value*()> draw;  // fetches the next item, or null at the end
  std::vector<Value> items;
  int64_t index = 0;

  bool has(Arena& arena, int64_t position);
  int64_t length(Arena& arena);
};

// These implement owner.name, owner[key] and owner[start:stop:step]. As in Jinja, the first two fall back on
// each other.
Value attribute_of(Arena& arena, Value owner, std::string_view name);
Value item_of(Arena& arena, Value owner, Value key);
Value slice_of(Arena& arena, Value owner, Value start, Value stop, Value step);

}  // namespace infer_dist::text::jinja
