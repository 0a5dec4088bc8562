#pragma once

#include <optional>

#include "core/base/host_device.h"
#include "core/program/backend.h"

// A linear layer as the GPU kernels take it. Our own also do some work of the nodes before and after it.

namespace infer_dist {

struct GemmMatrix {
  void* data = nullptr;
  int64_t stride = 0;

  template <typename T>
  INFER_DIST_SHARED T* row(int64_t index) const {
    return static_cast<T*>(data) + index * stride;
  }
};

// The RMS norm of a single row. There is none without a weight.
struct NormPrologue {
  const void* addend = nullptr;  // with `sum`, optional
  void* sum = nullptr;
  const void* weight = nullptr;
  float epsilon = 0;
  void* normed = nullptr;  // optional, for other readers
};

// What becomes of the sums. They are computed in pairs that lie `span` apart, so that one thread has both a
// gate and its factor, or both elements that a rotation mixes.
struct Epilogue {
  enum class Kind { plain, float32, activated, gated, rotary_append };

  Kind kind = Kind::plain;
  int32_t outputs = 0;
  int32_t span = 32;
  const void* bias = nullptr;  // optional; float32 for that kind
  GemmMatrix y;                // the rotated queries for rotary_append
  op::Activation::Function function{};

  // Of rotary_append, whose outputs are the heads of Q, K and V, with `span` half a head.
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t page_size = 0;
  const int32_t* positions = nullptr;
  const float* frequencies = nullptr;
  const int32_t* cache_rows = nullptr;
  GemmMatrix k_cache;
  GemmMatrix v_cache;
  bool float8_cache = false;

  bool needs_pairs() const { return kind == Kind::gated || kind == Kind::rotary_append; }
  int32_t pairs() const { return static_cast<int32_t>(ceil_div(outputs, 2 * span) * span); }
  // The second is `span` further. Either may lie past the end.
  INFER_DIST_SHARED int32_t first_of(int32_t pair) const { return pair / span * span + pair; }
};

// With scales, x and the weight are in e4m3, and the width and their strides count pairs of elements.
struct GemmScales {
  const float* weight = nullptr;  // one for each output
  const float* x = nullptr;  // one for each row. Without them, x is a single row that is yet to be rounded.
  int32_t blocks = 1;        // if there are more, each output and row has a scale for each
};

enum class Scaling { none, rows, blocks };

struct FusedGemm {
  DType dtype = DType::bfloat16;  // of all that is not in e4m3 or float32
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

// A Linear or a ScaledLinear, alone and without its rows.
FusedGemm plain_gemm(const Binding& linear);

// With the work of `epilogue_op`, which alone reads `gemm_output`. Empty if the kernels cannot do that.
std::optional<FusedGemm> with_epilogue(FusedGemm gemm, const Operand& gemm_output,
                                       const Binding& epilogue_op);

// With the work of the Quantize that makes x, for a single row.
FusedGemm with_quantize(FusedGemm gemm, const Binding& quantize);

// As with_epilogue, for the norm that makes x.
std::optional<FusedGemm> with_norm(FusedGemm gemm, const Binding& binding);

}  // namespace infer_dist
