// Attention for float32 and for head sizes without a tensor-core kernel: a warp for each row, a key at a
// time.

#include "kernels/attention/arguments.cuh"
#include "kernels/cuda/binders.h"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist {
namespace {

constexpr int general_warps = 8;
constexpr int lane_columns = largest_cuda_head / warp_size;

template <typename T>
__device__ void attend_row(const AttentionArguments& arguments, const AttentionItem& item, int32_t row) {
  const auto column = static_cast<int32_t>(threadIdx.x % warp_size * lane_columns);
  const bool active = column < arguments.head_size;
  const auto load = [&](const void* base, int64_t offset) {
    return active ? load_floats<lane_columns>(static_cast<const T*>(base) + offset + column)
                  : Floats<lane_columns>{};
  };
  const auto q = load(arguments.query_row<T>(item.tile, row), 0);
  const int32_t position = query_position(item, arguments.kv_lengths[item.sequence], row);
  const int32_t begin = max(item.kv_begin, arguments.window > 0 ? position - arguments.window + 1 : 0);
  const int32_t end = min(item.kv_end, position + 1);

  SoftmaxState<lane_columns> state;
  for (int32_t key = begin; key < end; ++key) {
    const int32_t page = arguments.page_table[item.table_row][key >> arguments.page_shift];
    const int64_t offset = arguments.cache_offset(page, item.kv_head, key);
    const auto k = load(arguments.k_cache, offset);
    float product = 0;
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) product += q[i] * k[i];
    state.add(reduce_lanes(product, Sum()) * arguments.scale_log2, 1, load(arguments.v_cache, offset));
  }
  if (active) state.store<T>(arguments, item.tile, item.partial, row, column);
}

template <typename T>
__global__ void general_attention_kernel(AttentionArguments arguments) {
  await_earlier_kernels();
  for (int32_t index = arguments.offsets[blockIdx.x]; index < arguments.offsets[blockIdx.x + 1]; ++index) {
    const AttentionItem item = arguments.work.items[index];
    for (int32_t row = threadIdx.x / warp_size; row < item.tile.rows; row += general_warps) {
      attend_row<T>(arguments, item, row);
    }
  }
}

}  // namespace

AttentionKernels general_attention(DType dtype) {
  return with_element_type(dtype, []<typename T>(T) {
    const AttentionKernel kernel{general_attention_kernel<T>, general_warps * warp_size, 0};
    return AttentionKernels{kernel, kernel};
  });
}

}  // namespace infer_dist
