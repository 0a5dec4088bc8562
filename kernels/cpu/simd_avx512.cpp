#include <immintrin.h>

#include "kernels/cpu/simd_loops.h"

namespace infer_dist::kernels {
namespace {

struct Avx512 {
  using Floats = float __attribute__((vector_size(64)));
  using Words = uint32_t __attribute__((vector_size(64)));
  static constexpr int lanes = 16;
  static constexpr int tile_rows = 6;

  static Floats splat(float value) { return _mm512_set1_ps(value); }
  static Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

  static __m256i load_halves(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
  }
  static Words load_bytes(const void* from) {
    return __builtin_bit_cast(Words,
                              _mm512_cvtepu8_epi32(_mm_loadu_si128(static_cast<const __m128i_u*>(from))));
  }
  static Floats widen(const Bfloat16* from) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_halves(from)), 16));
  }
  static Floats widen(const Float16* from) { return _mm512_cvtph_ps(load_halves(from)); }

  static FourFloats sums(Floats a, Floats b, Floats c, Floats d) {
    // Each 128-bit quarter first holds partial sums of (a, b, a, b) and (c, d, c, d), and then of (a, b, c,
    // d).
    const __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    const __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    const __m512 quarters = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    const __m256 halves = _mm512_castps512_ps256(quarters) +
                          _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(quarters), 1));
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
  }
};

}  // namespace

constinit const InstructionSet avx512_instructions = simd_loops<Avx512>("avx512");

}  // namespace infer_dist::kernels
