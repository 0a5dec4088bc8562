#include "text/grammar/json_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

namespace infer_dist::text {
namespace {

// A fixed-point number, in units of its last allowed digit.
using Decimal = __int128;
constexpr int max_whole_digits = 19;
constexpr int max_fraction_digits = 18;

constexpr auto powers_of_ten = [] {
  std::array<Decimal, max_whole_digits + max_fraction_digits + 1> powers = {1};
  for (size_t index = 1; index < powers.size(); ++index) powers[index] = 10 * powers[index - 1];
  return powers;
}();

// The smallest Decimal that a lower bound allows. With `sign` -1, it takes an upper bound and negates it
// first.
Decimal least_decimal(const std::optional<NumberBound>& bound, int sign, int fraction_digits) {
  const Decimal one = powers_of_ten[fraction_digits];
  if (!bound || sign * bound->value < -INT64_MAX) return -INT64_MAX * one;
  const long double value = std::min(sign * bound->value, 0x1p63L);
  if (fraction_digits == 0) return Decimal(bound->exclusive ? std::floor(value) + 1 : std::ceil(value));

  auto least = static_cast<double>(value);
  if (least < value || (least == value && bound->exclusive)) least = std::nextafter(least, HUGE_VAL);
  if (least == std::floor(least)) return Decimal(least) * one;
  // Use the double's shortest decimal form, which is how a schema would write the bound. Rounding is
  // monotonic, so any decimal from there up parses to at least that double.
  std::array<char, 400> buffer;
  const std::string_view text(
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), std::abs(least), std::chars_format::fixed).ptr);
  const std::string_view fraction = text.substr(text.find('.') + 1);
  auto magnitude = Decimal(std::abs(least));
  for (int place = 0; place < fraction_digits; ++place) {
    magnitude = 10 * magnitude + (place < std::ssize(fraction) ? fraction[place] - '0' : 0);
  }
  return least < 0 ? -magnitude : magnitude + (std::ssize(fraction) > fraction_digits ? 1 : 0);
}

// A Divisor, for the digits that are still to come.
struct Congruence {
  Decimal modulus;
  Decimal missing = 0;  // those digits make a multiple if they are this, modulo `modulus`
  bool negated = false;

  auto operator<=>(const Congruence&) const = default;
};
using Congruences = std::vector<Congruence>;

// For numbers in units of 10 to the power of -`fraction_digits`.
Congruence congruence_of(const Divisor& divisor, int fraction_digits) {
  Decimal modulus =
      Decimal(std::ldexp(divisor.step, Divisor::exact_fraction_bits)) * powers_of_ten[fraction_digits];
  for (int bit = 0; bit < Divisor::exact_fraction_bits && modulus % 2 == 0; ++bit) modulus /= 2;
  return {.modulus = modulus, .negated = divisor.negated};
}

// Whether some value from `low` to `high` may meet the congruences. Drops negated ones that all such values
// meet.
bool narrow_congruences(Congruences& congruences, Decimal low, Decimal high) {
  const auto is_reachable = [&](const Congruence& each) {
    return low + (each.missing + each.modulus - low % each.modulus) % each.modulus <= high;
  };
  std::erase_if(congruences, [&](const Congruence& each) { return each.negated && !is_reachable(each); });
  return std::ranges::all_of(congruences, is_reachable);
}

class DigitWriter {
 public:
  DigitWriter(GrammarBuilder& builder, int fraction_digits, Grammar::Position after)
      : builder_(builder), fraction_digits_(fraction_digits), after_(after) {}

  // Adds the numbers of the range that have at most `whole_digits` digits before the point.
  void add_range(Grammar::Position rule, const NumberRange& range, int whole_digits) {
    const Decimal low = least_decimal(range.lowest, 1, fraction_digits_);
    const Decimal high = -least_decimal(range.highest, -1, fraction_digits_);
    Congruences congruences;
    for (const Divisor& divisor : range.divisors)
      congruences.push_back(congruence_of(divisor, fraction_digits_));
    add_magnitudes(rule, low, high, whole_digits, congruences);
    add_magnitudes(builder_.text(rule, "-"), std::max<Decimal>(-high, 1), -low, whole_digits, congruences);
  }

 private:
  // Adds the unsigned numbers from `low` to `high`, with one path for each count of integer digits.
  void add_magnitudes(Grammar::Position from, Decimal low, Decimal high, int whole_digits,
                      const Congruences& congruences) {
    for (int whole = 1; whole <= whole_digits; ++whole) {
      const int digits = whole + fraction_digits_;
      const Decimal first = std::max(low, whole == 1 ? 0 : powers_of_ten[digits - 1]);
      const Decimal last = std::min(high, powers_of_ten[digits] - 1);
      if (first <= last) builder_.skip(from, position(digits, first, last, congruences));
    }
  }

  // Adds an edge for each digit by itself, since each leaves another remainder.
  void add_single_digits(Grammar::Position from, int digits, Decimal low, Decimal high,
                         const Congruences& congruences) {
    const Decimal unit = powers_of_ten[digits - 1];
    builder_.budget().spend(4 * congruences.size());
    for (Decimal value = low - low % unit; value <= high; value += unit) {
      const Decimal rest_low = std::max<Decimal>(low - value, 0),
                    rest_high = std::min(high - value, unit - 1);
      Congruences rest = congruences;
      for (Congruence& each : rest)
        each.missing = (each.missing + each.modulus - value % each.modulus) % each.modulus;
      if (!narrow_congruences(rest, rest_low, rest_high)) continue;
      const auto digit = static_cast<uint8_t>('0' + value / unit);
      builder_.bytes(from, digit, digit, position(digits - 1, rest_low, rest_high, rest));
    }
  }

  // Returns the position before the last `digits` digits, whose value must be from `low` to `high`.
  Grammar::Position position(int digits, Decimal low, Decimal high, const Congruences& congruences = {}) {
    const auto [known, is_new] = positions_.try_emplace({digits, low, high, congruences});
    if (!is_new) return known->second;
    Grammar::Position from = known->second = builder_.add();
    const auto holds_for_zero = [](const Congruence& each) { return (each.missing == 0) != each.negated; };
    if (digits <= fraction_digits_ && low == 0 && std::ranges::all_of(congruences, holds_for_zero))
      builder_.skip(from, after_);
    if (digits == 0) return from;
    if (digits == fraction_digits_) from = builder_.text(from, ".");
    if (!congruences.empty()) {
      add_single_digits(from, digits, low, high, congruences);
      return known->second;
    }

    const Decimal unit = powers_of_ten[digits - 1];
    const auto add = [&](int first, int last, Decimal rest_low, Decimal rest_high) {
      if (first > last) return;
      builder_.bytes(from, '0' + first, '0' + last, position(digits - 1, rest_low, rest_high));
    };
    const int first = static_cast<int>(low / unit), last = static_cast<int>(high / unit);
    if (first == last) {
      add(first, last, low % unit, high % unit);
      return known->second;
    }
    // Only the lowest and the highest digit restrict the later digits. Those in between allow any.
    const int cut_low = low % unit > 0 ? 1 : 0, cut_high = high % unit < unit - 1 ? 1 : 0;
    if (cut_low > 0) add(first, first, low % unit, unit - 1);
    if (cut_high > 0) add(last, last, 0, high % unit);
    add(first + cut_low, last - cut_high, 0, unit - 1);
    return known->second;
  }

  GrammarBuilder& builder_;
  int fraction_digits_;
  Grammar::Position after_;
  std::map<std::tuple<int, Decimal, Decimal, Congruences>, Grammar::Position> positions_;
};

// An optional exponent. It has at most two digits, so that no number overflows a double.
Grammar::Position add_exponent(GrammarBuilder& builder) {
  const Grammar::Position start = builder.add(), sign = builder.add(), first = builder.add(),
                          second = builder.add();
  builder.skip(start, Grammar::end);
  builder.any_of(start, "eE", sign);
  builder.any_of(sign, "+-", first);
  builder.skip(sign, first);
  builder.bytes(first, '0', '9', second);
  builder.skip(second, Grammar::end);
  builder.bytes(second, '0', '9', Grammar::end);
  return start;
}

}  // namespace

Grammar::Position add_number_rule(GrammarBuilder& builder, const NumberRange& range) {
  const Grammar::Position rule = builder.add();
  if (range.divisors.empty() && !range.canonical) {
    const bool is_free = !range.integer && !range.lowest && !range.highest;
    DigitWriter(builder, range.integer ? 0 : max_fraction_digits,
                is_free ? add_exponent(builder) : Grammar::end)
        .add_range(rule, range, max_whole_digits);
    return rule;
  }
  constexpr int exact_digits = std::numeric_limits<double>::digits10;
  for (const int fraction_digits : {0, 2, 6, 12}) {
    DigitWriter(builder, fraction_digits, Grammar::end)
        .add_range(rule, range, exact_digits - fraction_digits);
    if (range.integer) break;
  }
  return rule;
}

}  // namespace infer_dist::text
