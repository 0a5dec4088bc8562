// The general attention kernel: the fallback that supports every type, layout and option. It computes in
// float32 without tensor cores. The block stages 32 keys and values at a time in shared memory (stage.cuh),
// and each warp runs the online softmax for up to four query rows (warp_rows.cuh).

#include "kernels/attention/general/launch.h"
#include "kernels/attention/general/queries.h"
#include "kernels/attention/general/warp_rows.cuh"

namespace infer_dist::kernels {
namespace general {
namespace {

constexpr int threads = warps * warp_size;

// One pass over the keys, for the tile's rows from `first_row` on. Each warp takes `Rows` of them.
template <int Rows>
__device__ void attend_pass(const Arguments& arguments, const Staging& staging, const AttentionItem& item,
                            int32_t first_row) {
  const int32_t kv_length = kv_length_of(arguments.tensors.cache, item.sequence, item.place);
  AttentionItem pass = item;
  pass.first_row += first_row;
  pass.rows = min(warps * Rows, item.rows - first_row);
  const KeyRange range = keys_of(arguments.mask, pass, kv_length);

  WarpRows<Rows> rows(arguments, staging, item, kv_length, first_row + own_warp() * Rows);
  int32_t first = range.begin < range.end ? range.begin / block_keys * block_keys : range.end;
  CacheSlot slot = own_slot(arguments, pass.place, range, first);
  for (; first < range.end; first += block_keys) {
    const int32_t end = first + block_keys;
    const CacheSlot next = own_slot(arguments, pass.place, range, end);
    __syncthreads();  // every warp has finished with the previous block of keys
    stage(arguments, staging, pass.kv_head, slot, next);
    __syncthreads();
    slot = next;
    if (rows.idle()) continue;
    rows.add_block(first);
    if (end >= range.end || (arguments.segments && end == segment_end(first))) rows.end_segment();
  }
  rows.store();
}

__global__ void __launch_bounds__(threads, 2)
    general_attention_kernel(const __grid_constant__ Arguments arguments) {
  extern __shared__ float4 general_memory[];
  const Staging staging(general_memory, arguments.head_chunks);
  const AttentionWork& work = arguments.work;
  pdl_trigger_and_wait();
  for (int32_t index = work.offsets[blockIdx.x]; index < work.offsets[blockIdx.x + 1]; ++index) {
    const AttentionItem& item = work.items[index];
    for (int32_t first_row = 0; first_row < item.rows; first_row += pass_rows) {
      if (item.rows - first_row <= warps) {
        attend_pass<1>(arguments, staging, item, first_row);
      } else {
        attend_pass<most_warp_rows>(arguments, staging, item, first_row);
      }
    }
    if (item.parts == 1) continue;
    merge_when_last<Team<threads, 1>>(item, arguments.partials, work.arrivals,
                                      [&](int32_t row, int32_t column, Floats<4> sums, SoftmaxMass total) {
                                        finish(arguments, item, row, column, sums, total);
                                      });
  }
}

bool has_whole_chunks(const TensorView& tensor) {
  return tensor.strides[3] == 1 && (tensor.strides[0] | tensor.strides[1] | tensor.strides[2]) % 4 == 0 &&
         reinterpret_cast<uintptr_t>(tensor.data) % (4 * size_of(tensor.dtype)) == 0;
}

}  // namespace
}  // namespace general

void run_general_attention(const AttentionSpec& spec, const AttentionTiling& tiling,
                           const AttentionTensors& tensors, const AttentionLaunch& launch,
                           const CudaContext& context) {
  using general::Staging;
  const general::Arguments arguments{
      .tensors = tensors,
      .mask = spec.mask,
      .paging = Paging(spec),
      .work = launch.layout.view(launch.plan),
      .partials = Partials::in(launch.workspace, launch.layout.partial_rows(), spec.value_size),
      .head_chunks = spec.head_size / 4,
      .value_chunks = spec.value_size / 4,
      .whole_chunks =
          general::has_whole_chunks(tensors.cache.k) && general::has_whole_chunks(tensors.cache.v),
      .segments = tiling.order == AttentionOrder::segments};
  constexpr int granted_unasked = 48 << 10;
  const int shared_bytes = Staging::bytes(spec.head_size, spec.value_size);
  if (shared_bytes > granted_unasked) {
    check_cuda(
        cudaFuncSetAttribute(general::general_attention_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             Staging::bytes(largest_head_size, largest_head_size)),
        "granting attention its shared memory");
  }
  launch_kernel(context, general::general_attention_kernel,
                {dim3(tiling.decode_workers + tiling.prefill_workers), general::threads, shared_bytes},
                arguments);
  general::write_matrices(spec, tensors, launch, context);
}

}  // namespace infer_dist::kernels
