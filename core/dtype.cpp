#include "core/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/error.h"

namespace infer_dist {
namespace {

constexpr std::array<std::string_view, 5> dtype_names = {"float32", "float16", "bfloat16", "int32", "uint8"};

float widen_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t narrow_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return (bits >> 16) | 0x40;  // rounding could make a NaN infinite
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

float widen_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | (magnitude << 13));
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : std::bit_cast<float>((magnitude << 13) + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

uint16_t narrow_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00;
  if (magnitude >= 0x477ff000) return sign | 0x7c00;  // from 65,520 up
  if (magnitude < 0x38800000) {
    // Floats just above one half are 2^-24 apart, as float16's subnormals are, so the sum does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000);
  }
  return sign | ((magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13);
}

template <typename From, typename To, To (*convert)(From)>
void convert_each(const void* source, void* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    From in;
    std::memcpy(&in, static_cast<const std::byte*>(source) + i * sizeof(From), sizeof in);
    const To out = convert(in);
    std::memcpy(static_cast<std::byte*>(destination) + i * sizeof(To), &out, sizeof out);
  }
}

uint16_t bfloat16_to_float16(uint16_t bits) { return narrow_float16(widen_bfloat16(bits)); }
uint16_t float16_to_bfloat16(uint16_t bits) { return narrow_bfloat16(widen_float16(bits)); }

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
  if (!is_float(from) || !is_float(to)) throw Error("cannot convert {} to {}", name_of(from), name_of(to));
  const bool brain = from == DType::bfloat16 || to == DType::bfloat16;
  void (*convert)(const void*, void*, int64_t) = nullptr;
  if (to == DType::float32) {
    convert =
        brain ? convert_each<uint16_t, float, widen_bfloat16> : convert_each<uint16_t, float, widen_float16>;
  } else if (from == DType::float32) {
    convert = brain ? convert_each<float, uint16_t, narrow_bfloat16>
                    : convert_each<float, uint16_t, narrow_float16>;
  } else {
    convert = to == DType::float16 ? convert_each<uint16_t, uint16_t, bfloat16_to_float16>
                                   : convert_each<uint16_t, uint16_t, float16_to_bfloat16>;
  }
  convert(source, destination, count);
}

}  // namespace infer_dist
