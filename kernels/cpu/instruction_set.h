#pragma once

#include <cstdint>
#include <span>

#include "core/base/dtype.h"
#include "core/ops/activation_function.h"
#include "core/ops/norm.h"

// The SIMD inner loops of the CPU kernels, and their arguments. The loops are compiled once for each
// instruction set, and the backend picks a set when it starts. Strides count elements.

namespace infer_dist::kernels {

// The GEMM sums along K (`depth`) in blocks of this length. It is fixed, so that a result's bits do not
// depend on the number of rows or outputs.
constexpr int64_t linear_depth_block = 768;
// Rows of the weight in a panel, which is one block of K converted to float32. A panel fits in L2.
constexpr int64_t linear_panel_outputs = 48;
// Up to this many rows of x, the GEMM reads the weight in place. With more, converting it to panels pays off.
constexpr int64_t linear_streamed_rows = 36;

// One thread's part of a GEMM: sums += x weight^T.
struct LinearBlock {
  const float* x;  // [M, K], which are `rows` and `depth`
  int64_t x_stride;
  const void* weight;  // [N, K]; N is `outputs`
  int64_t weight_stride;
  DType weight_dtype;
  float* sums;  // [M, N], accumulated into
  int64_t sums_stride;
  int64_t rows;
  int64_t outputs;
  int64_t depth;
  float* panel;  // scratch: [linear_panel_outputs, linear_depth_block]
};

struct NormRow {
  const float* x;
  const float* weight;
  const float* bias;  // may be null
  float* output;
  int64_t width;
  op::Norm norm;
};

constexpr int32_t cpu_block_keys = 64;

// A range of keys, as indices within their block.
struct VisibleKeys {
  int32_t begin;
  int32_t end;
};

// The arguments for adding one block of cpu_block_keys keys to the online softmax of some query rows.
struct AttentionBlock {
  const float* queries;        // [rows, query_stride], already scaled
  const VisibleKeys* visible;  // [rows]
  VisibleKeys present;         // the keys that exist and that at least one row sees
  const float* const* keys;    // [cpu_block_keys]; entries outside `present` repeat a valid key
  const float* const* values;  // [cpu_block_keys], filled in the same way
  float* largest;              // [rows]: the running maximum score, initially the lowest finite float
  float* total;                // [rows]: the sum of exp(score - largest)
  float* weighted;             // [rows, value_stride]: the sum of exp(score - largest) * value
  float* scores;               // [rows, cpu_block_keys]
  int64_t rows;
  int64_t head_size;
  int64_t value_size;
  int64_t query_stride;
  int64_t value_stride;  // a multiple of widest_vector
};

constexpr int64_t widest_vector = 16;  // in floats

// The table of inner loops for one instruction set.
struct InstructionSet {
  const char* name;
  void (*linear)(const LinearBlock& block);
  void (*norm)(const NormRow& row);
  // output = function(x), times `factor` unless that is null
  void (*activate)(ActivationFunction function, const float* x, const float* factor, float* output,
                   int64_t count);
  // output = cap * tanh(x / cap)
  void (*soft_cap)(float cap, const float* x, float* output, int64_t count);
  // The three steps of attention over one block. score_keys fills `scores` with Q K^T, weigh_scores turns
  // them into softmax weights in place, and add_values adds their product with V to `weighted`.
  void (*score_keys)(const AttentionBlock& block);
  void (*weigh_scores)(const AttentionBlock& block);
  void (*add_values)(const AttentionBlock& block);
  // The maximum, or NaN if any value is not finite.
  float (*largest)(const float* values, int64_t count);
  // The sum of exp((value - largest) / temperature).
  double (*softmax_total)(const float* values, int64_t count, float largest, float temperature);
};

extern const InstructionSet baseline_instructions;
extern const InstructionSet avx2_instructions;    // x86-64 only
extern const InstructionSet avx512_instructions;  // x86-64 only

// The sets that this machine runs, fastest first.
std::span<const InstructionSet* const> supported_instruction_sets();

}  // namespace infer_dist::kernels
