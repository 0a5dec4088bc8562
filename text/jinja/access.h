#pragma once

#include <functional>

#include "text/jinja/arena.h"

// Reaching into values, by the rules of Jinja's immutable sandbox.

namespace infer_dist::jinja {

// Entries are keys and values in turn, as in a dict. Null when the key is absent.
const Value* find_entry(Arena& arena, std::span<const Value> entries, Value key);
// A key that is there already keeps its place.
void set_entry(Arena& arena, std::vector<Value>& entries, Value key, Value value);
// Fails for what Python cannot hash.
Value as_key(Arena& arena, Value value);
// A tuple for each of a dict's entries.
std::vector<Value> pairs_of(Value dict);

struct Namespace : Object {
  std::vector<Value> entries;
};

// As in Python it is always true, has no length, and gives each item once.
struct Generator : Object {
  std::span<const Value> rest;
};
Value make_generator(Arena& arena, std::vector<Value> items);

class Iterator {
 public:
  // Fails for a value that is not iterable.
  Iterator(Arena& arena, Value iterable);
  // Null at the end.
  const Value* next();

 private:
  Arena& arena_;
  std::span<const Value> rest_;
  Generator* generator_ = nullptr;  // which has the rest instead
};
std::vector<Value> items_of(Arena& arena, Value iterable);
int64_t length_of(Arena& arena, Value value);

// The variable `loop`. Items are drawn only when they are needed, since the body can change what the loop's
// condition says of later ones.
struct Loop : Object {
  std::function<const Value*()> draw;  // null at the end
  std::vector<Value> items;
  int64_t index = 0;

  bool has(Arena& arena, int64_t position);
  int64_t length(Arena& arena);
};

// owner.name, owner[key] and owner[start:stop:step]. The first two fall back on each other.
Value attribute_of(Arena& arena, Value owner, std::string_view name);
Value item_of(Arena& arena, Value owner, Value key);
Value slice_of(Arena& arena, Value owner, Value start, Value stop, Value step);

}  // namespace infer_dist::jinja
