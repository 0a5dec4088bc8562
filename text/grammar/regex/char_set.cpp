#include "text/grammar/regex/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace infer_dist::text {

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.low > ranges_.back().high + 1) ranges_.push_back(range);
    ranges_.back().high = std::max(ranges_.back().high, range.high);
  }
}

CharSet CharSet::category(std::string_view name) {
  static const auto by_category = [] {
    std::map<std::string, std::vector<Range>> ranges;
    constexpr auto last = static_cast<int32_t>(last_code_point);
    for (int32_t low = 0, high = 0; low <= last; low = ++high) {
      const utf8proc_category_t kind = utf8proc_category(low);
      while (high < last && utf8proc_category(high + 1) == kind) ++high;
      ranges[utf8proc_category_string(low)].push_back({char32_t(low), char32_t(high)});
    }
    return ranges;
  }();
  std::vector<Range> found;
  for (const auto& [each, ranges] : by_category) {
    if (!name.empty() && each.starts_with(name)) found.insert(found.end(), ranges.begin(), ranges.end());
  }
  return CharSet(std::move(found));
}

bool CharSet::covers(char32_t low, char32_t high) const {
  const auto range = std::ranges::lower_bound(ranges_, low, {}, &Range::high);
  return range != ranges_.end() && range->low <= low && range->high >= high;
}

bool CharSet::overlaps(char32_t low, char32_t high) const {
  const auto range = std::ranges::lower_bound(ranges_, low, {}, &Range::high);
  return range != ranges_.end() && range->low <= high;
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.low > next) gaps.ranges_.push_back({next, range.low - 1});
    next = range.high + 1;
  }
  if (next <= last_code_point) gaps.ranges_.push_back({next, last_code_point});
  return gaps;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

}  // namespace infer_dist::text
