#pragma once

#include <cmath>

#include "core/ops/tensor/pointwise.h"

// What each Opcode computes. The CPU and the GPU share this code.

namespace infer_dist::kernels {

// The opcodes that need a library function, or that few models use.
#ifdef __CUDACC__
__host__ __device__ __noinline__
#endif
    inline float
    apply_rare_float(Opcode code, float a, float b) {
  switch (code) {
    case Opcode::sign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case Opcode::floor: return floorf(a);
    case Opcode::ceil: return ceilf(a);
    case Opcode::round: return rintf(a);  // halves go to the even neighbour
    case Opcode::log: return logf(a);
    case Opcode::sin: return sinf(a);
    case Opcode::cos: return cosf(a);
    case Opcode::tan: return tanf(a);
    case Opcode::asin: return asinf(a);
    case Opcode::acos: return acosf(a);
    case Opcode::atan: return atanf(a);
    case Opcode::sinh: return sinhf(a);
    case Opcode::cosh: return coshf(a);
    case Opcode::tanh: return tanhf(a);
    case Opcode::asinh: return asinhf(a);
    case Opcode::acosh: return acoshf(a);
    case Opcode::atanh: return atanhf(a);
    case Opcode::erf: return erff(a);
    case Opcode::softplus: return fmaxf(a, 0) + log1pf(expf(-fabsf(a)));
    // In double, so that a power of whole numbers is whole on a GPU too.
    case Opcode::power: return static_cast<float>(pow(static_cast<double>(a), static_cast<double>(b)));
    case Opcode::remainder: return fmodf(a, b);  // with the sign of a
    case Opcode::modulo: {                       // with the sign of b
      const float rest = fmodf(a, b);
      return rest == 0 ? copysignf(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    }
    // Bools, as 0 and 1.
    case Opcode::bit_and: return a * b;
    case Opcode::bit_or: return fmaxf(a, b);
    case Opcode::bit_xor: return fabsf(a - b);
    default: return NAN;
  }
}

// Calls `loop` with the function of two floats that an instruction computes; a unary one ignores the second.
// So the caller's loop over elements has no switch in it. Bools are 0 and 1. `select` is not among them.
template <typename Loop>
INFER_DIST_HOST_DEVICE_INLINE void with_float_function(Opcode code, DType result, const Loop& loop) {
  switch (code) {
    case Opcode::cast: return loop([result](float a, float) { return round_float(a, result); });
    case Opcode::negate: return loop([](float a, float) { return -a; });
    case Opcode::abs: return loop([](float a, float) { return fabsf(a); });
    case Opcode::exp: return loop([](float a, float) { return expf(a); });
    case Opcode::sqrt: return loop([](float a, float) { return sqrtf(a); });
    case Opcode::relu: return loop([](float a, float) { return a < 0 ? 0 : a; });
    case Opcode::sigmoid: return loop([](float a, float) { return 1 / (1 + expf(-a)); });
    case Opcode::silu: return loop([](float a, float) { return a / (1 + expf(-a)); });
    case Opcode::gelu: return loop([](float a, float) { return 0.5F * a * (1 + erff(a * 0.70710678F)); });
    // (1 + tanh(u)) / 2 is the logistic function of 2u, and the constant is 2 sqrt(2 / pi).
    case Opcode::gelu_tanh:
      return loop([](float a, float) { return a / (1 + expf(-1.59576912F * (a + 0.044715F * a * a * a))); });
    case Opcode::add: return loop([](float a, float b) { return a + b; });
    case Opcode::subtract: return loop([](float a, float b) { return a - b; });
    case Opcode::multiply: return loop([](float a, float b) { return a * b; });
    case Opcode::divide: return loop([](float a, float b) { return a / b; });
    // NaN wins, as in NumPy.
    case Opcode::min: return loop([](float a, float b) { return a < b || std::isnan(a) ? a : b; });
    case Opcode::max: return loop([](float a, float b) { return a > b || std::isnan(a) ? a : b; });
    case Opcode::equal: return loop([](float a, float b) { return a == b ? 1.F : 0.F; });
    case Opcode::less: return loop([](float a, float b) { return a < b ? 1.F : 0.F; });
    case Opcode::less_equal: return loop([](float a, float b) { return a <= b ? 1.F : 0.F; });
    default: return loop([code](float a, float b) { return apply_rare_float(code, a, b); });
  }
}

INFER_DIST_HOST_DEVICE_INLINE bool integer_less(int64_t a, int64_t b, DType dtype) {
  return dtype == DType::uint64 ? static_cast<uint64_t>(a) < static_cast<uint64_t>(b) : a < b;
}

// A negative exponent gives the truncated reciprocal.
INFER_DIST_HOST_DEVICE_INLINE uint64_t integer_power(int64_t base, int64_t exponent, DType dtype) {
  if (integer_less(exponent, 0, dtype) && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

// Overflow wraps around. Division truncates, and dividing by zero gives 0, as in NumPy.
INFER_DIST_HOST_DEVICE_INLINE uint64_t apply_integer(Opcode code, int64_t a, int64_t b, DType dtype) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_negative = integer_less(a, 0, dtype);
  switch (code) {
    case Opcode::negate: return 0 - x;
    case Opcode::abs: return is_negative ? 0 - x : x;
    case Opcode::sign: return is_negative ? ~uint64_t{0} : a != 0 ? 1 : 0;
    case Opcode::relu: return is_negative ? 0 : x;
    case Opcode::bit_not: return ~x;
    case Opcode::add: return x + y;
    case Opcode::subtract: return x - y;
    case Opcode::multiply: return x * y;
    case Opcode::divide: return b == 0 ? 0 : dtype == DType::uint64 ? x / y : b == -1 ? 0 - x : a / b;
    case Opcode::modulo:
    case Opcode::remainder: {
      if (dtype == DType::uint64) return b == 0 ? 0 : x % y;
      const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
      return code == Opcode::modulo && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Opcode::power: return integer_power(a, b, dtype);
    case Opcode::min: return integer_less(a, b, dtype) ? x : y;
    case Opcode::max: return integer_less(a, b, dtype) ? y : x;
    case Opcode::bit_and: return x & y;
    case Opcode::bit_or: return x | y;
    case Opcode::bit_xor: return x ^ y;
    case Opcode::shift_left: return y < 64 ? x << y : 0;
    case Opcode::shift_right: return is_negative ? a >> (y < 64 ? y : 63) : y < 64 ? x >> y : 0;
    case Opcode::equal: return a == b ? 1 : 0;
    case Opcode::less: return integer_less(a, b, dtype) ? 1 : 0;
    case Opcode::less_equal: return integer_less(b, a, dtype) ? 0 : 1;
    default: return x;  // floor, ceil and round
  }
}

// A unary or binary opcode, on operands of the dtype `from`.
INFER_DIST_HOST_DEVICE_INLINE Scalar apply_opcode(Opcode code, DType from, DType to, Scalar a, Scalar b) {
  if (code == Opcode::cast) return convert_scalar(a, from, to);
  if (!is_float(from))
    return {wrap_integer(static_cast<int64_t>(apply_integer(code, a.integer, b.integer, from)), to)};
  float result = 0;
  with_float_function(code, to, [&](const auto& function) { result = function(a.real(), b.real()); });
  return to == DType::boolean ? Scalar{result != 0 ? 1 : 0} : Scalar::of_float(result);
}

}  // namespace infer_dist::kernels
