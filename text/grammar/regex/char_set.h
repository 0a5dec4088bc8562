#pragma once

#include <compare>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace infer_dist::text {

constexpr char32_t last_code_point = 0x10FFFF;

// A set of Unicode code points, kept as sorted ranges that neither overlap nor touch.
class CharSet {
 public:
  struct Range {
    char32_t low, high;  // both included

    auto operator<=>(const Range&) const = default;
  };

  CharSet() = default;
  // The ranges may come in any order, and may overlap.
  explicit CharSet(std::vector<Range> ranges);
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector<Range>(ranges)) {}
  // The code points of a general category, such as "Lu", or of a group of them, such as "L". Empty for any
  // other name.
  static CharSet category(std::string_view name);

  const std::vector<Range>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t character) const { return covers(character, character); }
  // Whether it has all, or any, of the code points from `low` to `high`.
  bool covers(char32_t low, char32_t high) const;
  bool overlaps(char32_t low, char32_t high) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

}  // namespace infer_dist::text
