#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/host_device.h"
#include "infer_dist/tensor.h"

namespace infer_dist {

constexpr INFER_DIST_HOST_DEVICE_INLINE int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::int64:
    case DType::uint64: return 8;
    case DType::float32:
    case DType::int32:
    case DType::uint32: return 4;
    case DType::float16:
    case DType::bfloat16:
    case DType::int16:
    case DType::uint16: return 2;
    default: return 1;
  }
}

// Whether kernels compute in this type. False for the 8-bit floats, which are only a storage format.
constexpr INFER_DIST_HOST_DEVICE_INLINE bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

constexpr bool is_float8(DType dtype) { return dtype == DType::float8_e4m3 || dtype == DType::float8_e5m2; }

constexpr bool is_integer(DType dtype) {
  return !is_float(dtype) && !is_float8(dtype) && dtype != DType::boolean;
}

// The types that a graph of tensor ops computes in: all but the 8-bit floats.
constexpr DType tensor_dtypes[] = {DType::float32, DType::float16, DType::bfloat16, DType::int8,
                                   DType::int16,   DType::int32,   DType::int64,    DType::uint8,
                                   DType::uint16,  DType::uint32,  DType::uint64,   DType::boolean};

// A dtype's name is PyTorch's, such as "bfloat16".
std::string_view name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

// Copies `count` elements from one float type to another, rounding to nearest even. Either type may be an
// 8-bit float; conversion to one saturates. If the two types are equal, even integers, the bytes are copied.
// The buffers need no alignment and must not overlap.
void convert_elements(const void* source, DType from, void* destination, DType to, int64_t count);

// The bits of the largest magnitude among `values`, which is the argument of float8_scale.
uint32_t largest_magnitude_bits(const float* values, int64_t count);
// Divides each value by `scale`, and rounds it to e4m3.
void quantize_elements(const float* values, float scale, uint8_t* destination, int64_t count);

}  // namespace infer_dist
