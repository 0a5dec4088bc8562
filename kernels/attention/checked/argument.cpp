#include "kernels/attention/checked/argument.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

// Larger than any memory, and small enough that sums of offsets, even in bytes, cannot overflow.
constexpr int64_t farthest_offset = int64_t{1} << 56;

// The distance in elements from the view's first element to just past its last.
int64_t reach_of(const TensorView& view) {
  int64_t reach = 1;
  for (int axis = 0; axis < 4; ++axis) reach += (view.shape[axis] - 1) * view.strides[axis];
  return reach;
}

// The number of elements if each axis fits within the next larger stride, which rules out self-overlap.
// Otherwise 0.
int64_t nested_elements(const TensorView& view) {
  std::array axes{0, 1, 2, 3};
  std::ranges::sort(axes, {}, [&](int axis) { return view.strides[axis]; });
  int64_t reach = 1;
  int64_t elements = 1;
  for (const int axis : axes) {
    if (view.shape[axis] > 1 && view.strides[axis] < reach) return 0;
    reach += (view.shape[axis] - 1) * view.strides[axis];
    elements *= view.shape[axis];
  }
  return elements;
}

Range bytes_of(const TensorView& view) {
  const auto begin = reinterpret_cast<intptr_t>(view.data);
  return {begin, begin + reach_of(view) * size_of(view.dtype)};
}

bool has_no_gaps(const TensorView& view) { return nested_elements(view) == reach_of(view); }

}  // namespace

bool is_empty(const TensorView& view) { return std::ranges::count(view.shape, 0) > 0; }

TensorArgument::TensorArgument(const char* name, TensorView& view, int axes,
                               const AttentionPlatform& platform, TensorLimits& limits)
    : name_(name), view_(view), limits_(limits), empty_(is_empty(view)) {
  if (!given()) return;
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t length = view.shape[axis];
    if (length < 0) throw InputError("{} has an axis of length {}", name, length);
    if (axis >= axes && length != 1) throw InputError("{} has more than {} axes", name, axes);
    if (empty_ || length == 1) continue;
    if (view.strides[axis] < 0) throw InputError("{} has a negative stride, {}", name, view.strides[axis]);
    if (view.strides[axis] > farthest_offset / length) {
      throw InputError("{} has a stride of {}, which overflows its offsets", name, view.strides[axis]);
    }
  }
  if (empty_) {
    view.data = nullptr;
    return;
  }
  if (const int64_t size = size_of(view.dtype);
      size == 0 || reinterpret_cast<intptr_t>(view.data) % size != 0) {
    throw InputError("{} is not aligned to its elements of {} bytes", name, size);
  }
  platform.require_on_device(name, view.data);
}

TensorArgument& TensorArgument::required() {
  if (!given()) throw InputError("{} is missing", name_);
  return *this;
}

TensorArgument& TensorArgument::of_type(DType dtype) {
  if (given() && view_.dtype != dtype) {
    throw InputError("{} is {}, not {}", name_, name_of(view_.dtype), name_of(dtype));
  }
  return *this;
}

TensorArgument& TensorArgument::of_float_type(bool or_float8) {
  if (given() && !is_float(view_.dtype) && !(or_float8 && is_float8(view_.dtype))) {
    throw InputError("{} is {}, not {}", name_, name_of(view_.dtype),
                     or_float8 ? "float32, float16, bfloat16 or FP8" : "float32, float16 or bfloat16");
  }
  return *this;
}

TensorArgument& TensorArgument::written() {
  if (view_.present() && nested_elements(view_) == 0) {
    throw InputError("{} is written, but its strides make it overlap itself", name_);
  }
  return *this;
}

TensorArgument& TensorArgument::has(int axis, int64_t length, const char* unit) {
  if (given() && view_.shape[axis] != length) {
    throw InputError("{} has {} {}, not {}", name_, view_.shape[axis], unit, length);
  }
  return *this;
}

TensorArgument& TensorArgument::holds(int axis, Need need, int64_t each) {
  if (given()) limits_.lower(need, std::min(view_.shape[axis], farthest_offset) * each, name_);
  return *this;
}

TensorArgument& TensorArgument::has_or_repeats(int axis, int64_t length, const char* unit) {
  if (view_.shape[axis] != 1) return has(axis, length, unit);
  view_.strides[axis] = 0;
  return *this;
}

TensorArgument& TensorArgument::holds_or_repeats(int axis, Need need) {
  if (view_.shape[axis] != 1) return holds(axis, need);
  view_.strides[axis] = 0;
  return *this;
}

TensorArgument& TensorArgument::apart_from(const char* other_name, const TensorView& other) {
  if (!view_.present() || !other.present() || intersect(bytes_of(view_), bytes_of(other)).empty())
    return *this;
  if (view_.data == other.data || (has_no_gaps(view_) && has_no_gaps(other))) {
    throw InputError("{} overlaps {}", name_, other_name);
  }
  return *this;
}

}  // namespace infer_dist::kernels
