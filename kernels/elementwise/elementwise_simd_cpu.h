#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/simd.h"

namespace infer_dist::kernels {

template <typename S>
typename S::Floats activation_of(ActivationFunction function, typename S::Floats x) {
  using enum ActivationFunction;
  switch (function) {
    case silu: return x / (1.F + S::exp(-x));
    case gelu:
      for (int lane = 0; lane < S::lanes; ++lane) x[lane] *= 0.5F * __builtin_erfcf(x[lane] * -0.70710678F);
      return x;
    // (1 + tanh(u)) / 2 is the logistic function of 2u, and the constant is 2 sqrt(2 / pi).
    case gelu_tanh: return x / (1.F + S::exp(-1.59576912F * (x + 0.044715F * x * x * x)));
    case relu: return x < 0.F ? typename S::Floats{} : x;
  }
  return x;
}

template <typename S>
void simd_activate(ActivationFunction function, const float* x, const float* factor, float* output,
                   int64_t count) {
  for (int64_t at = 0; at < count; at += S::lanes) {
    auto result = activation_of<S>(function, S::load(x + at, count - at));
    if (factor != nullptr) result *= S::load(factor + at, count - at);
    S::store(output + at, count - at, result);
  }
}

template <typename S>
void simd_soft_cap(float cap, const float* x, float* output, int64_t count) {
  for (int64_t at = 0; at < count; at += S::lanes) {
    // tanh(u) is 1 - 2 / (e^2u + 1).
    const auto power = S::exp(S::load(x + at, count - at) * (2 / cap));
    S::store(output + at, count - at, cap - 2 * cap / (power + 1.F));
  }
}

}  // namespace infer_dist::kernels
