#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace infer_dist {

// The half-open range of indices [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr INFER_DIST_HOST_DEVICE_INLINE int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr INFER_DIST_HOST_DEVICE_INLINE bool contains(int64_t index) const {
    return index >= begin && index < end;
  }
  constexpr bool operator==(const Range&) const = default;
};

// The overlap of two ranges. Its size is zero, never negative, if they are disjoint.
constexpr Range intersect(Range a, Range b) {
  const int64_t begin = a.begin > b.begin ? a.begin : b.begin;
  const int64_t end = a.end < b.end ? a.end : b.end;
  return {begin, end > begin ? end : begin};
}

// Part `index` of `total` items, split in order into `parts` ranges whose sizes differ by one at most.
constexpr INFER_DIST_HOST_DEVICE_INLINE Range even_part(int64_t total, int64_t parts, int64_t index) {
  return {total * index / parts, total * (index + 1) / parts};
}

constexpr INFER_DIST_HOST_DEVICE_INLINE int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace infer_dist
