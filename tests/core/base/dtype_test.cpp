#include "core/base/dtype.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tests/support/errors.h"

namespace infer_dist {
namespace {

// A 16-bit float by IEEE 754's definition.
struct HalfFormat {
  DType dtype;
  int fraction_bits;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  // Takes the bits of infinity for the next power of two, as rounding does.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits - (exponent << fraction_bits);
    const int bias = (1 << (14 - fraction_bits)) - 1;
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  float widen(uint16_t bits) const {
    float value = 0;
    convert_elements(&bits, dtype, &value, DType::float32, 1);
    return value;
  }

  int narrow(float value) const {
    uint16_t bits = 0;
    convert_elements(&value, DType::float32, &bits, dtype, 1);
    return bits;
  }
};

constexpr HalfFormat half_formats[] = {{DType::float16, 10}, {DType::bfloat16, 7}};

TEST(ConvertElements, WidensEveryValue) {
  for (const HalfFormat& format : half_formats) {
    for (int bits = 0; bits <= 0xffff; ++bits) {
      const float value = format.widen(bits);
      const int rest = bits & 0x7fff;
      ASSERT_EQ(std::isnan(value), rest > format.infinity()) << bits;
      if (std::isnan(value)) continue;
      ASSERT_EQ(std::abs(value), rest == format.infinity() ? INFINITY : format.magnitude(rest)) << bits;
      ASSERT_EQ(std::signbit(value), bits != rest) << bits;
    }
  }
}

TEST(ConvertElements, RoundsToNearestEvenBetweenEveryTwoValues) {
  for (const HalfFormat& format : half_formats) {
    for (int low = 0; low < format.infinity(); ++low) {
      const auto middle = static_cast<float>((format.magnitude(low) + format.magnitude(low + 1)) / 2);
      ASSERT_EQ(format.narrow(static_cast<float>(format.magnitude(low))), low);
      ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0F)), low);
      ASSERT_EQ(format.narrow(middle), low + low % 2);
      ASSERT_EQ(format.narrow(-middle), 0x8000 + low + low % 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, INFINITY)), low + 1);
    }
  }
}

TEST(ConvertElements, KeepsNanApartFromInfinity) {
  for (const HalfFormat& format : half_formats) {
    EXPECT_EQ(format.narrow(std::numeric_limits<float>::max()), format.infinity());
    EXPECT_EQ(format.narrow(-INFINITY), 0x8000 + format.infinity());
    for (const uint32_t nan : {0x7f800001U, 0x7fc00000U, 0x7fffffffU, 0xffffffffU})
      EXPECT_GT(format.narrow(std::bit_cast<float>(nan)) & 0x7fff, format.infinity());
  }
}

TEST(ConvertElements, GoesBetweenThe16BitTypesInUnalignedMemory) {
  std::vector<std::byte> source(1 + 2 * 0x10000);
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    std::memcpy(&source[1 + 2 * bits], &half, 2);
  }
  for (const int first : {0, 1}) {
    const HalfFormat& from = half_formats[first];
    const HalfFormat& to = half_formats[1 - first];
    std::vector<uint16_t> converted(0x10000);
    convert_elements(&source[1], from.dtype, converted.data(), to.dtype, 0x10000);
    for (int bits = 0; bits <= 0xffff; ++bits)
      ASSERT_EQ(converted[bits], to.narrow(from.widen(bits))) << bits;
  }
}

struct ByteFormat {
  DType dtype;
  int fraction_bits;
  int largest;  // its bits

  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int bias = (1 << (6 - fraction_bits)) - 1;
    return std::ldexp(bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  float widen(uint8_t bits) const {
    float value = 0;
    convert_elements(&bits, dtype, &value, DType::float32, 1);
    return value;
  }

  int narrow(float value) const {
    uint8_t bits = 0;
    convert_elements(&value, DType::float32, &bits, dtype, 1);
    return bits;
  }
};

constexpr ByteFormat e4m3{DType::float8_e4m3, 3, 0x7e};
constexpr ByteFormat e5m2{DType::float8_e5m2, 2, 0x7b};

TEST(ConvertElements, WidensEvery8BitValue) {
  for (const ByteFormat& format : {e4m3, e5m2}) {
    for (int bits = 0; bits <= format.largest; ++bits) {
      ASSERT_EQ(format.widen(bits), format.magnitude(bits)) << bits;
      ASSERT_EQ(format.widen(0x80 + bits), -format.magnitude(bits)) << bits;
    }
    EXPECT_TRUE(std::isnan(format.widen(0x7f)));
    EXPECT_TRUE(std::isnan(format.widen(0xff)));
  }
  EXPECT_EQ(e4m3.widen(e4m3.largest), 448);
  EXPECT_EQ(e5m2.widen(e5m2.largest), 57344);
  EXPECT_EQ(e5m2.widen(0x7c), INFINITY);
}

TEST(ConvertElements, RoundsTo8BitsToNearestEvenAndSaturates) {
  for (const ByteFormat& format : {e4m3, e5m2}) {
    for (int low = 0; low < format.largest; ++low) {
      const auto middle = static_cast<float>((format.magnitude(low) + format.magnitude(low + 1)) / 2);
      ASSERT_EQ(format.narrow(static_cast<float>(format.magnitude(low))), low);
      ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0F)), low);
      ASSERT_EQ(format.narrow(middle), low + low % 2);
      ASSERT_EQ(format.narrow(-middle), 0x80 + low + low % 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, INFINITY)), low + 1);
    }
    EXPECT_EQ(format.narrow(1.2F * format.widen(format.largest)), format.largest);
    EXPECT_EQ(format.narrow(-INFINITY), 0x80 + format.largest);
    EXPECT_TRUE(std::isnan(format.widen(format.narrow(NAN))));
  }
}

TEST(ConvertElements, CopiesIntegersButDoesNotConvertThem) {
  const int32_t in = -7;
  int32_t out = 0;
  convert_elements(&in, DType::int32, &out, DType::int32, 1);
  EXPECT_EQ(out, -7);
  EXPECT_THAT([&] { convert_elements(&in, DType::int32, &out, DType::float32, 1); },
              throws_naming("int32 to float32"));
}

TEST(DTypeNames, ArePyTorchs) {
  EXPECT_EQ(parse_dtype("float32"), DType::float32);
  EXPECT_EQ(parse_dtype("float16"), DType::float16);
  EXPECT_EQ(parse_dtype("bfloat16"), DType::bfloat16);
  EXPECT_EQ(name_of(DType::uint8), "uint8");
  EXPECT_EQ(parse_dtype("float64"), std::nullopt);
}

}  // namespace
}  // namespace infer_dist
