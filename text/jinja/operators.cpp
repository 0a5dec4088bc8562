#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/printing.h"

namespace infer_dist::text::jinja {
namespace {

[[noreturn]] void reject_operands(std::string_view symbol, Value left, Value right) {
  for (const Value operand : {left, right}) {
    if (operand.is(Kind::undefined, Kind::huge_integer, Kind::markup)) operand.reject("an operand");
    if (operand.is(Kind::view)) refuse("{} on a dict view", symbol);
  }
  fail("{} does not take {} and {}", symbol, left.type_name(), right.type_name());
}

// A long double represents every int64 and every double exactly, so mixed comparisons are exact.
long double exactly(Value number) {
  return number.is_whole() ? static_cast<long double>(number.as_integer()) : number.as_real();
}

std::partial_ordering order(Arena& arena, std::string_view symbol, Value left, Value right) {
  const Arena::DepthGuard guard(arena);
  if (left.is_number() && right.is_number()) return exactly(left) <=> exactly(right);
  if (left.kind() != right.kind() || !left.is(Kind::string, Kind::list, Kind::tuple)) {
    reject_operands(symbol, left, right);
  }
  if (left.is(Kind::string)) {
    arena.scan(left.text());
    return left.text() <=> right.text();
  }
  const auto [one, other] = std::ranges::mismatch(left.items(), right.items(),
                                                  [&](Value a, Value b) { return equal(arena, a, b); });
  if (one != left.items().end() && other != right.items().end()) return order(arena, symbol, *one, *other);
  return left.items().size() <=> right.items().size();
}

bool contains(Arena& arena, Value container, Value item) {
  if (container.is(Kind::string)) {
    if (!item.is(Kind::string)) reject_operands("in", item, container);
    arena.scan(container.text());
    return find_text(container.text(), item.text()) != std::string_view::npos;
  }
  if (container.is(Kind::dict)) return find_entry(arena, container.items(), as_key(arena, item)) != nullptr;
  for (Iterator items(arena, container); const Value* next = items.next();) {
    if (equal(arena, *next, item)) return true;
  }
  return false;
}

Value repeat(Arena& arena, Value sequence, int64_t times) {
  if (!sequence.is_true()) return sequence;
  Text text;
  std::vector<Value> items;
  for (; times > 0; --times) {
    if (sequence.is(Kind::string)) {
      arena.append(text, sequence.text());
    } else {
      for (const Value item : sequence.items()) arena.push(items, item);
    }
  }
  return sequence.is(Kind::string) ? arena.keep(std::move(text))
                                   : arena.keep(sequence.kind(), std::move(items));
}

// Jinja HTML-escapes a string that is added to Markup, even with autoescaping off.
std::string_view as_markup(Arena& arena, Value value) {
  if (value.is(Kind::markup)) return value.text();
  constexpr std::string_view letters = "&<>'\"";
  constexpr std::string_view entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text text;
  for (const char& letter : value.as_string()) {
    const size_t found = letters.find(letter);
    arena.append(text, found == std::string_view::npos ? std::string_view(&letter, 1) : entities[found]);
  }
  return arena.keep(std::move(text)).text();
}

Value compute_integers(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 1;
  bool overflow = false;
  if (symbol == "+") {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (symbol == "**") {
    // Any base but 0, 1 and -1 overflows within 64 factors, so the exponent can be capped. The cap keeps its
    // parity, which decides the sign for a base of -1.
    for (int64_t factors = std::min(right, 64 + right % 2); factors > 0 && !overflow; --factors) {
      overflow = __builtin_mul_overflow(result, left, &result);
    }
  } else if (left == INT64_MIN && right == -1) {
    overflow = true;
  } else {
    // Python's division rounds towards minus infinity, and C++'s towards zero.
    const bool inexact_below_zero = left % right != 0 && (left < 0) != (right < 0);
    result =
        symbol == "%" ? left % right + (inexact_below_zero ? right : 0) : left / right - inexact_below_zero;
  }
  if (overflow) refuse("computing with an integer beyond 64 bits");
  return Value::integer(result);
}

double compute_reals(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  if (symbol == "**") {
    const double power = std::pow(left, right);
    if (!std::isfinite(power)) refuse("a power that is complex or infinite");
    return power;
  }
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  if (symbol == "%") return std::copysign(rest, right);
  return std::copysign(std::round((left - rest) / right), left / right);
}

}  // namespace

bool equal(Arena& arena, Value left, Value right) {
  const Arena::DepthGuard guard(arena);
  if (left.is_number() && right.is_number()) return exactly(left) == exactly(right);
  if (left.is(Kind::markup) || right.is(Kind::markup)) refuse("comparing the result of safe");
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::none:
    case Kind::undefined: return true;
    case Kind::huge_integer:
    case Kind::string:
    case Kind::function:
      if (left.text().size() == right.text().size()) arena.scan(left.text());
      return left.text() == right.text();
    case Kind::list:
    case Kind::tuple:
    case Kind::range:
      return std::ranges::equal(left.items(), right.items(),
                                [&](Value a, Value b) { return equal(arena, a, b); });
    case Kind::dict:
      if (left.items().size() != right.items().size()) return false;
      for (size_t at = 0; at < left.items().size(); at += 2) {
        const Value* other = find_entry(arena, right.items(), left.items()[at]);
        if (other == nullptr || !equal(arena, left.items()[at + 1], *other)) return false;
      }
      return true;
    case Kind::view:
    case Kind::method: refuse("comparing a {} with another", left.type_name());
    default: return &left.object<Object>() == &right.object<Object>();
  }
}

bool compare(Arena& arena, std::string_view symbol, Value left, Value right) {
  if (symbol == "==" || symbol == "!=") return equal(arena, left, right) == (symbol == "==");
  if (symbol == "in") return contains(arena, right, left);
  const std::partial_ordering found = order(arena, symbol, left, right);
  if (std::is_eq(found)) return symbol.ends_with('=');
  return symbol.starts_with('<') ? std::is_lt(found) : std::is_gt(found);
}

Value compute(Arena& arena, std::string_view symbol, Value left, Value right) {
  if (symbol == "~") return arena.concatenate(to_text(arena, left), to_text(arena, right));
  if (left.is_number() && right.is_number()) {
    if ((symbol[0] == '/' || symbol == "%") && !right.is_true()) fail("division by zero");
    if (left.is_whole() && right.is_whole() && symbol != "/" && (symbol != "**" || right.as_integer() >= 0)) {
      return compute_integers(symbol, left.as_integer(), right.as_integer());
    }
    return Value::real(compute_reals(symbol, left.as_real(), right.as_real()));
  }
  if (symbol == "+" && (left.is(Kind::markup) || right.is(Kind::markup))) {
    return {Kind::markup, arena.concatenate(as_markup(arena, left), as_markup(arena, right)).text()};
  }
  if (symbol == "*" && left.is_whole()) std::swap(left, right);
  if (left.is(Kind::string, Kind::list, Kind::tuple)) {
    if (symbol == "*" && right.is_whole()) return repeat(arena, left, right.as_integer());
    if (symbol == "%" && left.is(Kind::string)) return format_percents(arena, left.text(), right);
    if (symbol == "+" && left.kind() == right.kind()) {
      if (left.is(Kind::string)) return arena.concatenate(left.text(), right.text());
      std::vector<Value> items(left.items().begin(), left.items().end());
      items.insert(items.end(), right.items().begin(), right.items().end());
      return arena.keep(left.kind(), std::move(items));
    }
  }
  reject_operands(symbol, left, right);
}

}  // namespace infer_dist::text::jinja
