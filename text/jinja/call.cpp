#include "text/jinja/call.h"

#include <algorithm>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {
namespace {

Value apply_builtin(Call& call, std::string_view what,
                    std::initializer_list<std::span<const Builtin>> tables) {
  const Arena::DepthGuard guard(call.arena);
  for (const std::span<const Builtin> table : tables) {
    const auto found = std::ranges::find(table, call.name, &Builtin::name);
    if (found == table.end()) continue;
    const Value result = found->run(call);
    call.check_all_taken();
    return result;
  }
  refuse("the {} {}", what, quote(call.name));
}

}  // namespace

std::optional<Value> Call::find(size_t index, std::string_view parameter) {
  const Value* found =
      index < positional.size() ? &positional[index] : find_entry(arena, keywords, Value::string(parameter));
  if (found == nullptr) return std::nullopt;
  ++taken;
  return *found;
}

Value Call::need(size_t index, std::string_view parameter) {
  const std::optional<Value> found = find(index, parameter);
  if (!found) fail("{} lacks its argument {}", quote(name), parameter);
  return *found;
}

void Call::check_all_taken() const {
  if (taken < positional.size() + keywords.size() / 2) refuse("calling {} with these arguments", quote(name));
}

Call Call::forward(std::string_view other, Value item, size_t first) {
  arena.step(positional.size() + keywords.size());
  return {arena, other, item, {positional.begin() + static_cast<int64_t>(first), positional.end()}, keywords};
}

Value apply_filter(Call call) {
  // Reject the result of `safe`, since Jinja's filters differ in whether they keep it as Markup.
  if (call.subject.is(Kind::markup) && call.name != "string" && call.name != "safe")
    call.subject.reject("a string");
  return apply_builtin(call, "filter", {text_filters(), sequence_filters()});
}

Value apply_test(Call call) { return apply_builtin(call, "test", {tests()}); }

Value apply_method(Call call) {
  if (!call.subject.is(Kind::string)) return apply_builtin(call, "method", {container_methods()});
  call.arena.scan(call.subject.text());
  return apply_builtin(call, "string method", {string_methods()});
}

}  // namespace infer_dist::text::jinja
