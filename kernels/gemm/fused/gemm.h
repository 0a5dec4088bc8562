#pragma once

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ops/activation_function.h"

// The arguments of the CUDA GEMMs: y = x weight^T. Our own kernels can also do the work of the ops before and
// after a linear layer, in a prologue and an epilogue.

namespace infer_dist::kernels {

constexpr int64_t cuda_linear_workspace = int64_t{32} << 20;  // what cuBLAS recommends for Hopper

struct GemmMatrix {
  void* data = nullptr;
  int64_t stride = 0;

  template <typename T>
  INFER_DIST_SHARED T* row(int64_t index) const {
    return static_cast<T*>(data) + index * stride;
  }
};

// A GEMV's prologue: the RMSNorm of its one row. It is absent if `weight` is null.
struct NormPrologue {
  const void* addend = nullptr;  // optional: the residual, which is added first and stored to `sum`
  void* sum = nullptr;
  const void* weight = nullptr;
  float epsilon = 0;
  void* normed = nullptr;  // optional: where to store the normalised row, if other ops read it
};

// What is done with the accumulators. Outputs are computed in pairs that lie `span` columns apart, so that
// one thread has both the gate and the up value, or both elements that RoPE mixes.
struct Epilogue {
  enum class Kind { plain, float32, activated, gated, rope_append };

  Kind kind = Kind::plain;
  int32_t outputs = 0;
  int32_t span = 32;
  const void* bias = nullptr;  // optional; float32 for that kind
  GemmMatrix y;                // the rotated queries for rope_append
  ActivationFunction function{};

  // Only for rope_append. The GEMM's outputs are then the heads of Q, K and V, and `span` is half a head.
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t page_size = 0;
  const int32_t* positions = nullptr;
  const float* frequencies = nullptr;
  const int32_t* cache_rows = nullptr;
  GemmMatrix k_cache;
  GemmMatrix v_cache;
  bool float8_cache = false;

  bool needs_pairs() const { return kind == Kind::gated || kind == Kind::rope_append; }
  int32_t pairs() const { return static_cast<int32_t>(ceil_div(outputs, 2 * span) * span); }
  // A pair's first output. Its second is `span` further on, and either may lie past the last output.
  INFER_DIST_SHARED int32_t first_of(int32_t pair) const { return pair / span * span + pair; }
};

// For an FP8 GEMM. Its K and the strides of x and the weight count pairs of elements, as if they were 16-bit.
struct GemmScales {
  const float* weight = nullptr;  // [outputs, blocks]
  const float* x = nullptr;       // [rows, blocks]; null in a GEMV that quantises its row itself
  int32_t blocks = 1;             // scales along K
};

enum class Scaling { none, rows, blocks };

struct FusedGemm {
  DType dtype = DType::bfloat16;  // of every operand that is neither FP8 nor float32
  int32_t rows = 0;
  int32_t width = 0;
  GemmMatrix weight;
  GemmMatrix x;  // the norm's input, if there is one
  NormPrologue norm;
  Epilogue epilogue;
  GemmScales scales;

  bool is_scaled() const { return scales.weight != nullptr; }
  Scaling scaling() const {
    return !is_scaled() ? Scaling::none : scales.blocks > 1 ? Scaling::blocks : Scaling::rows;
  }
};

}  // namespace infer_dist::kernels
