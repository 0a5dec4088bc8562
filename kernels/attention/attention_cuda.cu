// Picks the attention kernels, and launches a plan: wide tiles, narrow tiles, then the merges.

#include <algorithm>
#include <bit>

#include "kernels/attention/arguments.cuh"
#include "kernels/attention/plan.h"
#include "kernels/cuda/binders.h"
#include "kernels/cuda/launch.cuh"

namespace infer_dist {
namespace {

constexpr int merge_threads = 128;

// A block for each merge, and a thread for each vector of a row, in turn.
template <typename T>
__global__ void merge_attention_kernel(AttentionArguments arguments) {
  constexpr int vector = 4;
  constexpr int in_flight = 8;
  const bool busy = static_cast<int32_t>(blockIdx.x) < *arguments.work.merge_count;
  const AttentionMerge merge = busy ? arguments.work.merges[blockIdx.x] : AttentionMerge{};
  await_earlier_kernels();
  const int32_t end = merge.first_partial + merge.partials;
  for (int32_t element = threadIdx.x * vector; element < merge.tile.rows * arguments.head_size;
       element += merge_threads * vector) {
    const int32_t row = element / arguments.head_size;
    const int32_t column = element % arguments.head_size;
    SoftmaxState<vector> state;
    for (int32_t first = merge.first_partial; first < end; first += in_flight) {
      float lse[in_flight];
      Floats<vector> values[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        const int32_t partial = min(first + i, end - 1);
        lse[i] = arguments.partial_lse[partial * narrow_tile_rows + row];
        values[i] = load_floats<vector>(arguments.partial_row(partial, row) + column);
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) state.add(first + i < end ? lse[i] : -INFINITY, 1, values[i]);
    }
    state.store<T>(arguments, merge.tile, AttentionItem::to_output, row, column);
  }
}

AttentionKernels kernels_for(DType dtype, int32_t head_size) {
  struct Instance {
    DType dtype;
    int32_t head_size;
    AttentionKernels (*kernels)();
  };
  constexpr Instance instances[] = {
      {DType::bfloat16, 64, tensor_core_attention<Bfloat16, 64>},
      {DType::bfloat16, 128, tensor_core_attention<Bfloat16, 128>},
      {DType::float16, 64, tensor_core_attention<Float16, 64>},
      {DType::float16, 128, tensor_core_attention<Float16, 128>},
  };
  for (const Instance& instance : instances) {
    if (instance.dtype == dtype && instance.head_size == head_size) return instance.kernels();
  }
  return general_attention(dtype);
}

// As many blocks as run at once. The kernel is also given leave to use its shared memory.
int32_t resident_blocks(const AttentionKernel& kernel, const CudaContext& context) {
  check_cuda(
      cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes),
      "reserving shared memory for attention");
  int blocks = 0;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel.function, kernel.threads,
                                                           kernel.shared_bytes),
             "sizing the attention grid");
  return std::clamp(blocks, 1, 4) * context.multiprocessors;
}

}  // namespace

AttentionTiling cuda_attention_tiling(const AttentionShape& shape, DType dtype, const CudaContext& context) {
  const AttentionKernels kernels = kernels_for(dtype, shape.head_size);
  return {narrow_tile_rows, resident_blocks(kernels.narrow, context), wide_tile_rows,
          resident_blocks(kernels.wide, context), context.options.fixed_order};
}

int64_t cuda_attention_workspace(const AttentionShape& shape, DType dtype, const CudaContext& context) {
  const int64_t rows = partial_capacity(cuda_attention_tiling(shape, dtype, context)) * narrow_tile_rows;
  return rows * (shape.head_size + 1) * size_of(DType::float32);
}

Kernel bind_cuda(const op::Attention& attention, const Binding& binding, const CudaContext& context) {
  const AttentionShape shape = attention.shape;
  const auto& in = binding.inputs;
  const AttentionKernels kernels = kernels_for(in[0].dtype, shape.head_size);
  const AttentionTiling tiling = cuda_attention_tiling(shape, in[0].dtype, context);
  const auto merge = with_element_type(in[0].dtype, []<typename T>(T) { return &merge_attention_kernel<T>; });
  auto* workspace = static_cast<float*>(binding.workspace);
  const AttentionArguments bound{
      .work = {},
      .offsets = nullptr,
      .q = in[0].data,
      .q_stride = in[0].stride,
      .out = binding.outputs[0].data,
      .out_stride = binding.outputs[0].stride,
      .k_cache = in[1].data,
      .v_cache = in[2].data,
      .page_stride = in[1].stride,
      .page_table = Rows<int32_t>(in[3]),
      .kv_lengths = in[4].as<int32_t>(),
      .partial_out = workspace,
      .partial_lse = workspace + partial_capacity(tiling) * narrow_tile_rows * shape.head_size,
      .head_size = shape.head_size,
      .page_shift = std::countr_zero(static_cast<uint32_t>(shape.page_size)),
      .window = shape.window,
      .scale_log2 = attention.scale * log2_e};

  return [=, group = attention.cache_group](const Launch& launch) {
    AttentionArguments arguments = bound;
    arguments.work = AttentionLayout(shape, tiling, launch.bucket).view(launch.step.attention_plans[group]);
    const auto run = [&](const AttentionKernel& kernel, const int32_t* offsets, int32_t workers) {
      arguments.offsets = offsets;
      launch_kernel(context, kernel.function, {dim3(workers), kernel.threads, kernel.shared_bytes},
                    arguments);
    };
    if (!launch.bucket.decode_only && !tiling.fixed_order)
      run(kernels.wide, arguments.work.wide_offsets, tiling.wide_workers);
    run(kernels.narrow, arguments.work.narrow_offsets, tiling.narrow_workers);
    if (!tiling.fixed_order) run({merge, merge_threads, 0}, nullptr, tiling.narrow_workers);
  };
}

}  // namespace infer_dist
