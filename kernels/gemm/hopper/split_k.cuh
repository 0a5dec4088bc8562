#pragma once

#include "kernels/gemm/hopper/block.cuh"

namespace infer_dist::kernels {

// Reduces a split-K tile through distributed shared memory. Each block of the cluster owns a share of the
// rows, and all blocks send it their partial sums for those. It adds them in the order of the blocks' ranks,
// so the result is deterministic. Returns this block's rows, whose totals are then in `sums`.
//
// The partial sums land in the pipeline's stages. Those are idle by now, since a split-K cluster has only one
// tile.
template <typename Block>
__device__ TileRows reduce_split_k(const Block& block, typename Block::Accumulators& sums, TileRows rows) {
  const int32_t k_splits = block.tiling().k_splits;
  const auto rank = static_cast<int32_t>(block.rank);
  const int32_t fragments = (rows.count + 7) / 8;
  const int32_t share = (fragments + k_splits - 1) / k_splits;
  const int32_t own_fragments = max(min(share, fragments - rank * share), 0);
  constexpr int fragment_bytes = Block::consumer_threads * sizeof(float4);
  // The inbox is [sending block][fragment of the share][thread].
  const uint32_t inbox = block.base + threadIdx.x * sizeof(float4);

  if (threadIdx.x == 0) block.sums_arrived().arrive_expect_tx(k_splits * own_fragments * fragment_bytes);
  if (static_cast<int32_t>(threadIdx.x % warp_size) < k_splits)
    block.stages_idle().arrive_remote(threadIdx.x % warp_size);
  block.stages_idle().wait(0);
  int32_t owner = 0;
  int32_t place = 0;
#pragma unroll
  for (int fragment = 0; fragment < Block::fragments; ++fragment) {
    if (fragment < fragments)
      store_async_remote(owner, inbox + (rank * share + place) * fragment_bytes, sums[fragment],
                         block.sums_arrived());
    if (++place == share) {
      place = 0;
      ++owner;
    }
  }
  block.sums_arrived().wait(0);

  // The totals move to the front of `sums`, as if the tile began at this block's share.
#pragma unroll
  for (int fragment = 0; fragment < (Block::fragments + 1) / 2; ++fragment) {
    if (fragment >= own_fragments) break;
    float4 total = load_shared_floats(inbox + fragment * fragment_bytes);
#pragma unroll 1
    for (int32_t part = 1; part < k_splits; ++part) {
      const float4 more = load_shared_floats(inbox + (part * share + fragment) * fragment_bytes);
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    sums[fragment][0] = total.x;
    sums[fragment][1] = total.y;
    sums[fragment][2] = total.z;
    sums[fragment][3] = total.w;
  }
  const int32_t skipped = rank * share * 8;
  return {rows.first + skipped, min(rows.count - skipped, share * 8)};
}

}  // namespace infer_dist::kernels
