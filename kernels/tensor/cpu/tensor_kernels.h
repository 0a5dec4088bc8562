#pragma once

#include <vector>

#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/pointwise.h"
#include "core/ops/tensor/windows.h"
#include "kernels/backends/kernel_table.h"
#include "kernels/cpu/cpu_context.h"

namespace infer_dist::kernels {

// The CPU's kernels for the ops of core/ops/tensor, except DenseAttention.
const std::vector<KernelEntry<CpuContext>>& cpu_tensor_kernels();

void pointwise_cpu(const CpuContext& cpu, const TensorArgs<op::Pointwise>& args);
void matmul_cpu(const CpuContext& cpu, const TensorArgs<op::MatMul>& args);
int64_t matmul_cpu_workspace(const CpuContext& cpu, const op::MatMul::Inputs<TensorType>& in);
void convolution_cpu(const CpuContext& cpu, const TensorArgs<op::Convolution>& args);
int64_t convolution_cpu_workspace(const CpuContext& cpu, const op::Convolution::Inputs<TensorType>& in);

// MatMul and Convolution are cut into tiles of at most this many rows and columns, one for each task.
constexpr int64_t cpu_tile_rows = 192;
constexpr int64_t cpu_tile_columns = 8 * linear_panel_outputs;

// One thread's scratch memory for a tile of a GEMM, all in float32.
struct TileScratch {
  static constexpr int64_t fixed_floats =
      linear_panel_outputs * linear_depth_block + cpu_tile_rows * cpu_tile_columns;
  static int64_t bytes(const CpuContext& cpu, int64_t packed_floats) {
    return cpu.pool->threads() * (fixed_floats + round_up(packed_floats, widest_vector)) *
           int64_t{sizeof(float)};
  }

  TileScratch(void* workspace, int thread, int64_t packed_floats)
      : panel(static_cast<float*>(workspace) +
              thread * (fixed_floats + round_up(packed_floats, widest_vector))),
        sums(panel + linear_panel_outputs * linear_depth_block),
        packed(panel + fixed_floats) {}

  float* panel;   // LinearBlock::panel
  float* sums;    // [cpu_tile_rows, cpu_tile_columns]
  float* packed;  // for operands that have to be converted or rearranged
};

// Converts `count` elements of a float dtype or bool, `stride` apart, to float32, or consecutive ones back.
void widen_elements(const void* data, DType dtype, int64_t first, int64_t stride, int64_t count, float* to);
void narrow_elements(const float* from, int64_t count, void* data, DType dtype, int64_t first);

}  // namespace infer_dist::kernels
