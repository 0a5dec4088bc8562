#include "dist/host_reduce.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"

namespace infer_dist::dist {
namespace {

template <typename T>
T combine(T a, T b, Reduction reduction) {
  if (reduction == Reduction::min) return std::min(a, b);
  if (reduction == Reduction::max) return std::max(a, b);
  if constexpr (std::is_integral_v<T>) {
    // Wraps around, as NCCL and MPI do.
    return static_cast<T>(reduction == Reduction::product ? int64_t{a} * b : int64_t{a} + b);
  } else {
    return reduction == Reduction::product ? a * b : a + b;
  }
}

template <typename T>
void reduce_as(DType wide, std::span<const void* const> inputs, void* output, int64_t count, DType dtype,
               Reduction reduction) {
  constexpr int64_t block = 1024;
  std::array<T, block> total;
  std::array<T, block> part;
  for (int64_t first = 0; first < count; first += block) {
    const int64_t length = std::min(block, count - first);
    const int64_t offset = first * size_of(dtype);
    convert_elements(static_cast<const std::byte*>(inputs[0]) + offset, dtype, total.data(), wide, length);
    for (const void* input : inputs.subspan(1)) {
      convert_elements(static_cast<const std::byte*>(input) + offset, dtype, part.data(), wide, length);
      for (int64_t i = 0; i < length; ++i) total[i] = combine(total[i], part[i], reduction);
    }
    if (reduction == Reduction::mean) {
      for (T& value : std::span(total).first(length)) value = static_cast<T>(value / std::ssize(inputs));
    }
    convert_elements(total.data(), wide, static_cast<std::byte*>(output) + offset, dtype, length);
  }
}

}  // namespace

void reduce_on_host(std::span<const void* const> inputs, void* output, int64_t count, DType dtype,
                    Reduction reduction) {
  if (is_float(dtype)) {
    reduce_as<float>(DType::float32, inputs, output, count, dtype, reduction);
  } else if (dtype == DType::int32) {
    reduce_as<int32_t>(dtype, inputs, output, count, dtype, reduction);
  } else if (dtype == DType::uint8) {
    reduce_as<uint8_t>(dtype, inputs, output, count, dtype, reduction);
  } else {
    throw Error("a collective cannot carry {}", name_of(dtype));
  }
}

}  // namespace infer_dist::dist
