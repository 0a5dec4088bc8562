#include "text/grammar/json_numbers.h"

#include <array>
#include <charconv>
#include <cmath>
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

class DigitWriter {
 public:
  DigitWriter(GrammarBuilder& builder, int fraction_digits, Grammar::Position after)
      : builder_(builder), fraction_digits_(fraction_digits), after_(after) {}

  // Adds the unsigned numbers from `low` to `high`, with one path for each count of integer digits.
  void add_magnitudes(Grammar::Position from, Decimal low, Decimal high) {
    for (int whole = 1; whole <= max_whole_digits; ++whole) {
      const int digits = whole + fraction_digits_;
      const Decimal first = std::max(low, whole == 1 ? 0 : powers_of_ten[digits - 1]);
      const Decimal last = std::min(high, powers_of_ten[digits] - 1);
      if (first <= last) builder_.skip(from, position(digits, first, last));
    }
  }

 private:
  // Returns the position before the last `digits` digits, whose value must be from `low` to `high`.
  Grammar::Position position(int digits, Decimal low, Decimal high) {
    const auto [known, is_new] = positions_.try_emplace({digits, low, high});
    if (!is_new) return known->second;
    Grammar::Position from = known->second = builder_.add();
    if (digits <= fraction_digits_ && low == 0) builder_.skip(from, after_);
    if (digits == 0) return from;
    if (digits == fraction_digits_) from = builder_.text(from, ".");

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
  std::map<std::tuple<int, Decimal, Decimal>, Grammar::Position> positions_;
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

Grammar::Position add_number_rule(GrammarBuilder& builder, bool integer,
                                  const std::optional<NumberBound>& lowest,
                                  const std::optional<NumberBound>& highest) {
  const int fraction_digits = integer ? 0 : max_fraction_digits;
  const Decimal low = least_decimal(lowest, 1, fraction_digits);
  const Decimal high = -least_decimal(highest, -1, fraction_digits);
  DigitWriter writer(builder, fraction_digits,
                     integer || lowest || highest ? Grammar::end : add_exponent(builder));
  const Grammar::Position rule = builder.add();
  writer.add_magnitudes(rule, low, high);
  writer.add_magnitudes(builder.text(rule, "-"), std::max<Decimal>(-high, 1), -low);
  return rule;
}

}  // namespace infer_dist::text
