// Jinja's tests, as in `x is defined`.

#include "text/jinja/call.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"

namespace infer_dist::text::jinja {
namespace {

template <Kind... kinds>
Value has_kind(Call& call) {
  return Value::boolean(call.subject.is(kinds...));
}

template <bool truth>
Value is_boolean(Call& call) {
  return Value::boolean(call.subject.is(Kind::boolean) && call.subject.is_true() == truth);
}

template <char... letters>
Value compares(Call& call) {
  constexpr char symbol[] = {letters..., '\0'};
  return Value::boolean(compare(call.arena, symbol, call.subject, call.need(0, "seq")));
}

Value leaves_rest(Call& call, Value divisor, int64_t rest) {
  return Value::boolean(
      equal(call.arena, compute(call.arena, "%", call.subject, divisor), Value::integer(rest)));
}

Value is_same(Call& call) {
  const Value other = call.need(0, "other");
  if (!other.is(Kind::none, Kind::boolean)) refuse("sameas with a {}", other.type_name());
  return Value::boolean(call.subject.kind() == other.kind() && call.subject.is_true() == other.is_true());
}

constexpr Builtin test_table[] = {
    {"defined", [](Call& call) { return Value::boolean(!call.subject.is(Kind::undefined)); }},
    {"undefined", has_kind<Kind::undefined>},
    {"none", has_kind<Kind::none>},
    {"string", has_kind<Kind::string, Kind::markup>},
    {"mapping", has_kind<Kind::dict>},
    {"boolean", has_kind<Kind::boolean>},
    {"integer", has_kind<Kind::integer, Kind::huge_integer>},
    {"float", has_kind<Kind::real>},
    {"number", has_kind<Kind::boolean, Kind::integer, Kind::huge_integer, Kind::real>},
    {"sequence",
     has_kind<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"iterable", has_kind<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range,
                          Kind::dict, Kind::view, Kind::generator, Kind::loop>},
    {"callable", has_kind<Kind::undefined, Kind::function, Kind::method, Kind::macro, Kind::loop>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"sameas", is_same},
    {"even", [](Call& call) { return leaves_rest(call, Value::integer(2), 0); }},
    {"odd", [](Call& call) { return leaves_rest(call, Value::integer(2), 1); }},
    {"divisibleby", [](Call& call) { return leaves_rest(call, call.need(0, "num"), 0); }},
    {"in", compares<'i', 'n'>},
    {"==", compares<'=', '='>},
    {"eq", compares<'=', '='>},
    {"equalto", compares<'=', '='>},
    {"!=", compares<'!', '='>},
    {"ne", compares<'!', '='>},
    {"<", compares<'<'>},
    {"lt", compares<'<'>},
    {"lessthan", compares<'<'>},
    {"<=", compares<'<', '='>},
    {"le", compares<'<', '='>},
    {">", compares<'>'>},
    {"gt", compares<'>'>},
    {"greaterthan", compares<'>'>},
    {">=", compares<'>', '='>},
    {"ge", compares<'>', '='>},
};

}  // namespace

std::span<const Builtin> tests() { return test_table; }

}  // namespace infer_dist::text::jinja
