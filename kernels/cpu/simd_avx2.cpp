#include <immintrin.h>

#include "kernels/cpu/simd_loops.h"

namespace infer_dist::kernels {
namespace {

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  using Words = uint32_t __attribute__((vector_size(32)));
  static constexpr int lanes = 8;
  static constexpr int tile_rows = 3;

  static Floats splat(float value) { return _mm256_set1_ps(value); }
  static Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

  static __m128i load_halves(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i_u*>(from));
  }
  static Words load_bytes(const void* from) {
    return __builtin_bit_cast(Words, _mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
  static Floats widen(const Bfloat16* from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(from)), 16));
  }
  static Floats widen(const Float16* from) { return _mm256_cvtph_ps(load_halves(from)); }

  static FourFloats sums(Floats a, Floats b, Floats c, Floats d) {
    const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
  }
};

}  // namespace

constinit const InstructionSet avx2_instructions = simd_loops<Avx2>("avx2");

}  // namespace infer_dist::kernels
