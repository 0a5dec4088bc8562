#pragma once

#include "core/ops/activation_function.h"

namespace infer_dist::kernels {

// x * sigmoid(power). For a huge divisor the fast division returns zero, which is the right limit.
__device__ inline float times_sigmoid(float x, float power) { return __fdividef(x, 1 + __expf(-power)); }

__device__ inline float activate(ActivationFunction function, float x) {
  using Function = ActivationFunction;
  switch (function) {
    case Function::silu: return times_sigmoid(x, x);
    case Function::gelu: return 0.5F * x * (1 + erff(x * 0.70710678F));
    // (1 + tanh(u)) / 2 is the sigmoid of 2u.
    case Function::gelu_tanh: return times_sigmoid(x, 1.59576912F * (x + 0.044715F * x * x * x));
    case Function::relu: break;
  }
  return x < 0 ? 0 : x;
}

}  // namespace infer_dist::kernels
