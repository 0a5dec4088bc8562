#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/call.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"

// The methods of dicts, lists, tuples and `loop`. They need not check their subject's type, since
// attribute_of only returns the methods that a value has.

namespace infer_dist::text::jinja {
namespace {

Value get_method(Call& call) {
  const Value* found = find_entry(call.arena, call.subject.items(), as_key(call.arena, call.need(0, "key")));
  const Value fallback = call.get(1, "default");
  return found != nullptr ? *found : fallback;
}

template <size_t half>
Value view_of_entries(Call& call) {
  std::vector<Value> items = pairs_of(call.subject);
  for (Value& item : items) item = item.items()[half];
  return call.arena.keep(Kind::view, std::move(items));
}

template <bool count>
Value search_items(Call& call) {
  const std::span<const Value> items = call.subject.items();
  const auto matches = [&, wanted = call.need(0, "value")](Value item) {
    return equal(call.arena, item, wanted);
  };
  if (count) return Value::integer(std::ranges::count_if(items, matches));
  const auto found = std::ranges::find_if(items, matches);
  if (found == items.end()) fail("index did not find the item");
  return Value::integer(found - items.begin());
}

Value cycle_method(Call& call) {
  call.taken = call.positional.size();
  if (call.positional.empty()) fail("cycle has no items");
  return call.positional[call.subject.object<Loop>().index % std::ssize(call.positional)];
}

constexpr Builtin container_method_table[] = {
    {"get", get_method},
    {"items", [](Call& call) { return call.arena.keep(Kind::view, pairs_of(call.subject)); }},
    {"keys", view_of_entries<0>},
    {"values", view_of_entries<1>},
    {"copy", [](Call& call) { return call.subject; }},
    {"count", search_items<true>},
    {"index", search_items<false>},
    {"cycle", cycle_method},
};

}  // namespace

std::span<const Builtin> container_methods() { return container_method_table; }

}  // namespace infer_dist::text::jinja
