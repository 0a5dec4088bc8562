#pragma once

#include <cstdint>
#include <span>

#include "core/base/dtype.h"
#include "core/ops/ops.h"

// The inner loops of the CPU kernels. They are compiled once for each instruction set, and the backend
// picks a set when it starts. Strides count elements.

namespace infer_dist {

// Sums along a weight's row are taken in pieces of this length, whatever the number of rows and outputs.
constexpr int64_t linear_depth_block = 768;
// Outputs whose widened weights, for one such piece, stay in the second-level cache.
constexpr int64_t linear_panel_outputs = 48;
// With more rows than this, it pays to widen weights once into a panel.
constexpr int64_t linear_streamed_rows = 36;

struct LinearBlock {
  const float* x;  // [rows, depth]
  int64_t x_stride;
  const void* weight;  // [outputs, depth]
  int64_t weight_stride;
  DType weight_dtype;
  float* sums;  // [rows, outputs]: the products are added to it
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
  float weight_offset = 0;
};

constexpr int32_t cpu_block_keys = 64;

// The keys of a block that a query sees, by their place in it.
struct VisibleKeys {
  int32_t begin;
  int32_t end;
};

// One block of cpu_block_keys keys, to be folded into the running softmax of some query rows.
struct AttentionBlock {
  const float* queries;        // [rows, query_stride], already scaled
  const VisibleKeys* visible;  // [rows]
  VisibleKeys present;         // the keys that exist and that any row sees
  const float* const* keys;    // [cpu_block_keys]; those not present repeat one that is
  const float* const* values;  // likewise
  float* largest;              // [rows]: the largest score so far, at first the lowest finite float
  float* total;                // [rows]: the sum of exp(score - largest)
  float* weighted;             // [rows, value_stride]: the sum of exp(score - largest) * value
  float* scores;               // [rows, cpu_block_keys]
  int64_t rows;
  int64_t head_size;
  int64_t value_size;
  int64_t query_stride;
  int64_t value_stride;  // a multiple of widest_vector
};

constexpr int64_t widest_vector = 16;  // floats

struct InstructionSet {
  const char* name;
  void (*linear)(const LinearBlock& block);
  void (*norm)(const NormRow& row);
  // output = function(x), times `factor` unless that is null
  void (*activate)(op::Activation::Function function, const float* x, const float* factor, float* output,
                   int64_t count);
  // output = cap * tanh(x / cap)
  void (*soft_cap)(float cap, const float* x, float* output, int64_t count);
  // The three steps of a block. The first fills `scores`, and the second turns them into weights.
  void (*score_keys)(const AttentionBlock& block);
  void (*weigh_scores)(const AttentionBlock& block);
  void (*add_values)(const AttentionBlock& block);
  // NaN when any value is not finite.
  float (*largest)(const float* values, int64_t count);
  // The sum of exp((value - largest) / temperature).
  double (*softmax_total)(const float* values, int64_t count, float largest, float temperature);
};

extern const InstructionSet baseline_instructions;
extern const InstructionSet avx2_instructions;    // on x86-64 only
extern const InstructionSet avx512_instructions;  // likewise

// The sets that this machine runs, fastest first.
std::span<const InstructionSet* const> supported_instruction_sets();

}  // namespace infer_dist
