#include "text/jinja/value.h"

#include "core/base/format.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {

bool Value::is_true() const {
  if (is(Kind::none, Kind::undefined)) return false;
  if (is(Kind::real)) return as_real() != 0;
  return number_ != 0 || is(Kind::generator, Kind::name_space, Kind::loop, Kind::macro);
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::none: return "None";
    case Kind::boolean: return "bool";
    case Kind::integer:
    case Kind::huge_integer: return "int";
    case Kind::real: return "float";
    case Kind::undefined: return "Undefined";
    case Kind::string: return "str";
    case Kind::markup: return "Markup";
    case Kind::function: return "function";
    case Kind::list: return "list";
    case Kind::tuple: return "tuple";
    case Kind::range: return "range";
    case Kind::view: return "dict view";
    case Kind::dict: return "dict";
    case Kind::method: return "method";
    case Kind::generator: return "generator";
    case Kind::name_space: return "namespace";
    case Kind::loop: return "loop";
    case Kind::macro: break;
  }
  return "macro";
}

int64_t Value::as_integer() const {
  if (!is_whole()) reject("an integer");
  return number_;
}

double Value::as_real() const {
  if (!is_number()) reject("a number");
  return is_whole() ? static_cast<double>(number_) : std::bit_cast<double>(number_);
}

std::string_view Value::as_string() const {
  if (!is(Kind::string)) reject("a string");
  return text();
}

void Value::reject(std::string_view expected) const {
  if (is(Kind::undefined)) fail("{} is undefined", quote(text()));
  if (is(Kind::huge_integer)) refuse("computing with an integer beyond 64 bits");
  if (is(Kind::markup)) refuse("this use of the result of safe");
  fail("expected {}, not {}", expected, type_name());
}

}  // namespace infer_dist::text::jinja
