#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/program/args.h"

// Element types, and vectorised loads and stores that convert between them and float32.

namespace infer_dist::kernels {

using Bfloat16 = __nv_bfloat16;
using Float16 = __half;

// Dispatches on a float dtype: calls `function` with a value of the matching C++ type, and returns its
// result.
template <typename Function>
auto with_element_type(DType dtype, const Function& function) {
  if (dtype == DType::bfloat16) return function(Bfloat16{});
  if (dtype == DType::float16) return function(Float16{});
  return function(float{});
}

// A row-major matrix as a kernel argument. `stride` counts elements. An absent operand has null data.
template <typename T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  Rows() = default;
  explicit Rows(const MatrixView& view) : data(view.as<T>()), stride(view.stride) {}
  __device__ T* operator[](int64_t row) const { return data + row * stride; }
};

// Rounds to T and back. A fused kernel uses it to get the bits that a store and a reload would give.
template <typename T>
__device__ float rounded(float value) {
  return static_cast<float>(static_cast<T>(value));
}

// `Count` elements as float32. load_floats and store_floats move them with vector accesses, so the address
// must be aligned as Packed is.
template <int Count>
struct Floats {
  float values[Count];

  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

template <typename T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Packed {
  T values[Count];
};

template <int Count, typename T>
__device__ Floats<Count> load_floats(const T* source) {
  const auto packed = *reinterpret_cast<const Packed<T, Count>*>(source);
  Floats<Count> floats;
#pragma unroll
  for (int i = 0; i < Count; ++i) floats[i] = static_cast<float>(packed.values[i]);
  return floats;
}

template <int Count, typename T>
__device__ void store_floats(T* destination, const Floats<Count>& floats) {
  Packed<T, Count> packed;
#pragma unroll
  for (int i = 0; i < Count; ++i) packed.values[i] = static_cast<T>(floats[i]);
  *reinterpret_cast<Packed<T, Count>*>(destination) = packed;
}

}  // namespace infer_dist::kernels
