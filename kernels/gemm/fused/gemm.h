#pragma once

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ops/activation_function.h"

// The arguments of the CUDA GEMMs: `y[M, N] = x[M, K] weight[N, K]^T`. In the fields, M is `rows`, N is
// `outputs` and K is `width`. Our own kernels can fuse the ops before and after a linear layer, as a prologue
// and an epilogue.

namespace infer_dist::kernels {

constexpr int64_t cuda_linear_workspace = int64_t{32} << 20;  // what cuBLAS recommends for Hopper

struct GemmMatrix {
  void* data = nullptr;
  int64_t stride = 0;

  template <typename T>
  INFER_DIST_HOST_DEVICE_INLINE T* row(int64_t index) const {
    return static_cast<T*>(data) + index * stride;
  }
};

// The prologue of a GEMV (M = 1): an RMSNorm of the one row of x. There is no prologue if `weight` is null.
struct NormPrologue {
  const void* addend = nullptr;  // optional: the residual; x + addend is stored to `sum` and normalised
  void* sum = nullptr;
  const void* weight = nullptr;
  float epsilon = 0;
  void* normed = nullptr;  // optional: where to store the normalised row, if other ops read it
};

// What the GEMM does with its accumulators before it stores them. Output columns are computed in pairs that
// lie `span` columns apart, so that one thread has both the gate and the up value, or both elements that RoPE
// rotates together.
struct Epilogue {
  // `plain` and `float32` only add the bias, and store 16-bit or float32 results. `activated` applies
  // `function`, `gated` computes function(gate) * up, and `rope_append` applies RoPE and writes K and V to
  // the cache.
  enum class Kind { plain, float32, activated, gated, rope_append };

  Kind kind = Kind::plain;
  // N, before gating halves it.
  int32_t outputs = 0;
  int32_t span = 32;
  const void* bias = nullptr;  // optional; float32 for Kind::float32, and otherwise in the GEMM's dtype
  GemmMatrix y;                // the output; for rope_append, only the rotated queries
  ActivationFunction function{};

  // Only for rope_append. The N columns are then the heads of Q, K and V, and `span` is half a head.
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
  // The first column of a pair. The second is `span` columns further on. Either may lie past N.
  INFER_DIST_HOST_DEVICE_INLINE int32_t first_of(int32_t pair) const { return pair / span * span + pair; }
};

// The scales of an FP8 GEMM. In such a GEMM, K (`width`) and the strides of x and the weight count 16-bit
// words of two FP8 elements each, so that the same code loads both kinds of operand.
struct GemmScales {
  const float* weight = nullptr;  // [N, blocks]
  const float* x = nullptr;       // [M, blocks]; null in a GEMV that quantises its row itself
  int32_t blocks = 1;             // the number of scales along K
};

// `none` is a GEMM that is not FP8. `rows` has one scale for each row of x and of the weight, and `blocks`
// has several along K.
enum class Scaling { none, rows, blocks };

struct FusedGemm {
  DType dtype = DType::bfloat16;  // the type of every operand that is neither FP8 nor float32
  int32_t rows = 0;
  int32_t width = 0;
  GemmMatrix weight;
  GemmMatrix x;  // with a prologue, the prologue's input
  NormPrologue norm;
  Epilogue epilogue;
  GemmScales scales;

  bool is_scaled() const { return scales.weight != nullptr; }
  Scaling scaling() const {
    return !is_scaled() ? Scaling::none : scales.blocks > 1 ? Scaling::blocks : Scaling::rows;
  }
};

}  // namespace infer_dist::kernels
