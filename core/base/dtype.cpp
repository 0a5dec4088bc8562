#include "core/base/dtype.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/error.h"
#include "core/base/float_formats.h"

namespace infer_dist {
namespace {

constexpr std::array<std::string_view, 14> dtype_names = {
    "float32", "float16", "bfloat16", "int32",  "uint8",  "float8_e4m3fn", "float8_e5m2",
    "int64",   "int8",    "int16",    "uint16", "uint32", "uint64",        "bool"};

float same_float(float value) { return value; }

template <typename Stored, float (*to_float)(Stored), Stored (*from_float)(float)>
struct FloatFormat {
  using Bits = Stored;
  static constexpr auto widen = to_float;
  static constexpr auto narrow = from_float;
};

template <typename Function>
void with_format(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::float16: return function(FloatFormat<uint16_t, widen_float16, narrow_float16>());
    case DType::bfloat16: return function(FloatFormat<uint16_t, widen_bfloat16, narrow_bfloat16>());
    case DType::float8_e4m3: return function(FloatFormat<uint8_t, widen_float8_e4m3, narrow_float8_e4m3>());
    case DType::float8_e5m2: return function(FloatFormat<uint8_t, widen_float8_e5m2, narrow_float8_e5m2>());
    default: return function(FloatFormat<float, same_float, same_float>());
  }
}

template <typename From, typename To>
void convert_each(const void* source, void* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    typename From::Bits in;
    std::memcpy(&in, static_cast<const std::byte*>(source) + i * sizeof in, sizeof in);
    const typename To::Bits out = To::narrow(From::widen(in));
    std::memcpy(static_cast<std::byte*>(destination) + i * sizeof out, &out, sizeof out);
  }
}

}  // namespace

std::string_view name_of(DType dtype) { return dtype_names.at(static_cast<size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(dtype_names, name);
  if (found == dtype_names.end()) return std::nullopt;
  return static_cast<DType>(found - dtype_names.begin());
}

void convert_elements(const void* source, DType from, void* destination, DType to, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(destination, source, count * size_of(from));
    return;
  }
  if (!(is_float(from) || is_float8(from)) || !(is_float(to) || is_float8(to))) {
    throw Error("cannot convert {} to {}", name_of(from), name_of(to));
  }
  with_format(from, [&]<typename From>(From) {
    with_format(to, [&]<typename To>(To) { convert_each<From, To>(source, destination, count); });
  });
}

uint32_t largest_magnitude_bits(const float* values, int64_t count) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, magnitude_bits(values[i]));
  return largest;
}

void quantize_elements(const float* values, float scale, uint8_t* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) destination[i] = narrow_float8_e4m3(values[i] / scale);
}

}  // namespace infer_dist
