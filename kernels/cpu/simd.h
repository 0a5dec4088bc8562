#pragma once

#include <cstdint>

// The vector primitives of the inner loops (the *_simd_cpu.h files). Each loop is a template over a `Set`,
// which provides:
//
//   Floats, Words      vectors of `lanes` floats, and of as many uint32_t
//   tile_rows          how many rows of four accumulators fit in the registers
//   splat(value), multiply_add(a, b, c), widen(Bfloat16*), widen(Float16*)
//   load_bytes(from)   `lanes` bytes, zero-extended to Words
//   sums(a, b, c, d)   the horizontal sum of each vector, all four added in the same order
//
// A Set has internal linkage in the file that is compiled with its flags, and so has every template
// instantiated with it. The loops must call no other inline function, not even std::min: the linker might
// keep the AVX-512 copy of it for the whole program.

namespace infer_dist::kernels {

enum class Bfloat16 : uint16_t {};
enum class Float16 : uint16_t {};
enum class Float8 : uint8_t {};  // e4m3

using FourFloats = float __attribute__((vector_size(16)));

constexpr float simd_infinity = __builtin_inff();

template <typename Set>
struct Simd : Set {
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Set::lanes;
  using Set::multiply_add;
  using Set::splat;

  static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

  static Floats load(const float* from) {
    Floats vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
  }
  static Floats load(const Bfloat16* from) { return Set::widen(from); }
  static Floats load(const Float16* from) { return Set::widen(from); }
  static Floats load(const Float8* from) {
    const Words bits = Set::load_bytes(from);
    const Words magnitude = bits & 0x7f;
    // `raised` is the float32 bit pattern of a normal value: the exponent is rebiased from 7 to 127. `low` is
    // that of a subnormal: it is built with the smallest normal exponent, and the implicit leading one, 2^-6,
    // is then subtracted.
    const Words raised = (magnitude << 20) + (120 << 23);
    const auto low = __builtin_bit_cast(Words, __builtin_bit_cast(Floats, raised + (1 << 23)) - 0x1p-6F);
    const Words wide = magnitude < 8 ? low : magnitude == 0x7f ? raised | 0x7fc00000 : raised;
    return __builtin_bit_cast(Floats, wide | (bits & 0x80) << 24);
  }
  static void store(float* to, Floats vector) { __builtin_memcpy(to, &vector, sizeof vector); }

  // Reads at most `count` elements. The remaining lanes get `filler`.
  template <typename T>
  static Floats load(const T* from, int64_t count, T filler = {}) {
    return count >= lanes ? load(from) : load_few(from, count, filler);
  }
  static void store(float* to, int64_t count, Floats vector) {
    if (count >= lanes) return store(to, vector);
    for (int64_t lane = 0; lane < count; ++lane) to[lane] = vector[lane];
  }

  static float sum(Floats vector) { return Set::sums(vector, vector, vector, vector)[0]; }
  static Floats larger(Floats a, Floats b) { return a > b ? a : b; }
  static float largest(Floats vector) {
    FourFloats quarters[lanes / 4];
    __builtin_memcpy(quarters, &vector, sizeof vector);
    FourFloats best = quarters[0];
    for (const FourFloats quarter : quarters) best = quarter > best ? quarter : best;
    const float low = best[0] > best[1] ? best[0] : best[1];
    const float high = best[2] > best[3] ? best[2] : best[3];
    return low > high ? low : high;
  }

  // e^x. It is exactly 1 at 0, zero below -87 and infinite above 88. NaN stays NaN.
  static Floats exp(Floats x) {
    // Floats near 1.5 * 2^23 have no fraction bits, so adding `rounder` rounds x / ln 2 to an integer n. The
    // 127 is float32's exponent bias, so the sum's low bits are the exponent field of 2^n.
    constexpr float rounder = 0x1.8p23F + 127;
    const Floats exponent = multiply_add(x, splat(1.44269504F), splat(rounder));
    const Floats twos = exponent - rounder;
    // Cody-Waite reduction: ln 2 is split in two, and the high part is short enough that its product is
    // exact.
    const Floats rest =
        multiply_add(twos, splat(-0x1.7f7d1cp-20F), multiply_add(twos, splat(-0x1.62e4p-1F), x));
    constexpr float taylor[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
    Floats series = splat(1.F / 5040);
    for (const float coefficient : taylor) series = multiply_add(series, rest, splat(coefficient));
    const Floats result = series * __builtin_bit_cast(Floats, __builtin_bit_cast(Words, exponent) << 23);
    return x < -87.F ? Floats{} : x > 88.F ? splat(simd_infinity) : result;
  }

  // Covers `rows` with register tiles, each as tall as possible, and calls body.operator()<height>(first_row)
  // for each.
  template <int most = Set::tile_rows, typename Body>
  static void for_row_tiles(int64_t rows, const Body& body, int64_t first_row = 0) {
    for (; first_row + most <= rows; first_row += most) body.template operator()<most>(first_row);
    if constexpr (most > 1) {
      if (first_row < rows) for_row_tiles<most - 1>(rows, body, first_row);
    }
  }

 private:
  template <typename T>
  [[gnu::noinline]] static Floats load_few(const T* from, int64_t count, T filler) {
    T padded[lanes];
    for (int64_t lane = 0; lane < lanes; ++lane) padded[lane] = lane < count ? from[lane] : filler;
    return load(padded);
  }
};

}  // namespace infer_dist::kernels
