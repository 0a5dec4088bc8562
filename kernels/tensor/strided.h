#pragma once

#include <cstring>
#include <span>

#include "core/base/scalar.h"
#include "core/program/args.h"

// Addressing and moving the elements of strided tensors. The CPU and the GPU share this code.

namespace infer_dist::kernels {

// The offset, in elements, of the `index`th element in row-major order of the first `axes` axes of `shape`.
INFER_DIST_HOST_DEVICE_INLINE int64_t strided_offset(const int64_t* shape, const int64_t* strides,
                                                     int32_t axes, int64_t index) {
  int64_t offset = 0;
  for (int32_t axis = axes - 1; axis > 0; --axis) {
    const int64_t outer = index / shape[axis];
    offset += (index - outer * shape[axis]) * strides[axis];
    index = outer;
  }
  return axes > 0 ? offset + index * strides[0] : 0;
}

INFER_DIST_HOST_DEVICE_INLINE int64_t offset_of(const StridedView& view, int64_t index) {
  return strided_offset(view.shape, view.strides, view.axes, index);
}

// The elements of a tensor that differ only in the last axis.
struct StridedRow {
  void* data;
  DType dtype;
  int64_t first;
  int64_t stride;
  int64_t length;

  INFER_DIST_HOST_DEVICE_INLINE StridedRow(const StridedView& view, int64_t row)
      : data(view.data),
        dtype(view.dtype),
        first(strided_offset(view.shape, view.strides, view.axes - 1, row)),
        stride(view.axes > 0 ? view.strides[view.axes - 1] : 0),
        length(view.axes > 0 ? view.shape[view.axes - 1] : 0) {}

  INFER_DIST_HOST_DEVICE_INLINE Scalar scalar(int64_t i) const {
    return load_scalar(data, dtype, first + i * stride);
  }
  INFER_DIST_HOST_DEVICE_INLINE float real(int64_t i) const {
    return load_float(data, dtype, first + i * stride);
  }
  INFER_DIST_HOST_DEVICE_INLINE void set(int64_t i, Scalar value) const {
    store_scalar(data, dtype, first + i * stride, value);
  }
  INFER_DIST_HOST_DEVICE_INLINE void set(int64_t i, float value) const {
    store_float(data, dtype, first + i * stride, value);
  }
};

// `Count` elements that a GPU moves with one instruction.
template <typename T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) ElementVector {
  T values[Count];
};

// The address must be aligned as T is, but only on a GPU.
template <typename T>
INFER_DIST_HOST_DEVICE_INLINE T load_aligned(const void* from) {
#ifdef __CUDA_ARCH__
  return *static_cast<const T*>(from);
#else
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
#endif
}

template <typename T>
INFER_DIST_HOST_DEVICE_INLINE void store_aligned(void* to, const T& value) {
#ifdef __CUDA_ARCH__
  *static_cast<T*>(to) = value;
#else
  std::memcpy(to, &value, sizeof value);
#endif
}

// These two move `Count` consecutive elements of a float dtype or bool, from `index` on.
template <int Count>
INFER_DIST_HOST_DEVICE_INLINE void load_run(const void* data, DType dtype, int64_t index,
                                            float (&values)[Count]) {
  if (dtype == DType::float32) {
    const auto run = load_aligned<ElementVector<float, Count>>(static_cast<const float*>(data) + index);
    for (int i = 0; i < Count; ++i) values[i] = run.values[i];
  } else if (dtype == DType::boolean) {
    const auto run = load_aligned<ElementVector<uint8_t, Count>>(static_cast<const uint8_t*>(data) + index);
    for (int i = 0; i < Count; ++i) values[i] = run.values[i] != 0 ? 1 : 0;
  } else {
    const auto run = load_aligned<ElementVector<uint16_t, Count>>(static_cast<const uint16_t*>(data) + index);
    for (int i = 0; i < Count; ++i) values[i] = widen_half(run.values[i], dtype);
  }
}

template <int Count>
INFER_DIST_HOST_DEVICE_INLINE void store_run(void* data, DType dtype, int64_t index,
                                             const float (&values)[Count]) {
  if (dtype == DType::float32) {
    ElementVector<float, Count> run;
    for (int i = 0; i < Count; ++i) run.values[i] = values[i];
    store_aligned(static_cast<float*>(data) + index, run);
  } else if (dtype == DType::boolean) {
    ElementVector<uint8_t, Count> run;
    for (int i = 0; i < Count; ++i) run.values[i] = values[i] != 0 ? 1 : 0;
    store_aligned(static_cast<uint8_t*>(data) + index, run);
  } else {
    ElementVector<uint16_t, Count> run;
    for (int i = 0; i < Count; ++i) run.values[i] = narrow_half(values[i], dtype);
    store_aligned(static_cast<uint16_t*>(data) + index, run);
  }
}

// Copies 1, 2, 4, 8 or 16 bytes. A null `from` gives zeros.
INFER_DIST_HOST_DEVICE_INLINE void move_word(void* to, const void* from, int64_t bytes) {
  const auto move = [&](auto word) {
    store_aligned(to, from != nullptr ? load_aligned<decltype(word)>(from) : word);
  };
  switch (bytes) {
    case 1: return move(uint8_t{});
    case 2: return move(uint16_t{});
    case 4: return move(uint32_t{});
    case 8: return move(uint64_t{});
    default: return move(ElementVector<uint64_t, 2>{});
  }
}

// Whether each row of the view is contiguous, and divides into runs of `count` elements that are aligned as
// vectors.
inline bool has_aligned_runs(const StridedView& view, int64_t count) {
  const int32_t last = view.axes - 1;
  if (last < 0 || view.strides[last] != 1 || view.shape[last] % count != 0) return false;
  const int64_t bytes = count * size_of(view.dtype);
  bool is_aligned = reinterpret_cast<uintptr_t>(view.data) % (bytes < 16 ? bytes : 16) == 0;
  for (int32_t axis = 0; axis < last; ++axis) is_aligned = is_aligned && view.strides[axis] % count == 0;
  return is_aligned;
}

// How many elements of two tensors of one dtype can be moved as one word.
inline int64_t elements_per_word(const StridedView& from, const StridedView& to) {
  int64_t count = 16 / size_of(from.dtype);
  while (count > 1 && !(has_aligned_runs(from, count) && has_aligned_runs(to, count))) count /= 2;
  return count;
}

// The first of every `count` elements of each row.
inline StridedView every_nth(StridedView view, int64_t count) {
  if (count == 1) return view;
  view.shape[view.axes - 1] /= count;
  view.strides[view.axes - 1] *= count;
  return view;
}

INFER_DIST_HOST_DEVICE_INLINE void* element_address(const StridedView& view, int64_t offset) {
  return static_cast<char*>(view.data) + offset * size_of(view.dtype);
}

}  // namespace infer_dist::kernels
