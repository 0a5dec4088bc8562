#include "kernels/cpu/simd_loops.h"

namespace infer_dist::kernels {
namespace {

// The portable instruction set, for CPUs without AVX2: the vector primitives that simd.h lists, on four
// floats. It uses the compiler's generic vector types, which become SSE2, NEON or VSX instructions.
struct Baseline {
  using Floats = FourFloats;
  using Words = uint32_t __attribute__((vector_size(16)));
  using Integers = int32_t __attribute__((vector_size(16)));
  static constexpr int lanes = 4;
  static constexpr int tile_rows = 3;

  static Floats splat(float value) { return Floats{value, value, value, value}; }
  static Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

  static Words load_halves(const void* from) {
    using Halves = uint16_t __attribute__((vector_size(8)));
    Halves halves;
    __builtin_memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, Words);
  }
  static Words load_bytes(const void* from) {
    const auto* bytes = static_cast<const uint8_t*>(from);
    return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
  }
  static Floats widen(const Bfloat16* from) { return __builtin_bit_cast(Floats, load_halves(from) << 16); }
  static Floats widen(const Float16* from) {
    const Words bits = load_halves(from);
    const auto magnitude = __builtin_bit_cast(Integers, bits & 0x7fff);
    const auto subnormal =
        __builtin_bit_cast(Integers, __builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    const Integers wide = magnitude < 0x400    ? subnormal
                          : magnitude < 0x7c00 ? (magnitude << 13) + (112 << 23)
                                               : (magnitude << 13) | 0x7f800000;
    return __builtin_bit_cast(Floats, __builtin_bit_cast(Words, wide) | (bits & 0x8000) << 16);
  }

  static FourFloats sums(Floats a, Floats b, Floats c, Floats d) {
    const auto lane = [&](int index) { return Floats{a[index], b[index], c[index], d[index]}; };
    return (lane(0) + lane(2)) + (lane(1) + lane(3));
  }
};

}  // namespace

constinit const InstructionSet baseline_instructions = simd_loops<Baseline>("baseline");

}  // namespace infer_dist::kernels
