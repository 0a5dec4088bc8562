#pragma once

#include "kernels/linear/tiled/block.cuh"

namespace infer_dist {

// Adds up a tile that the blocks of a cluster have summed in parts. Each takes a share of `rows`, which it
// returns, and the others send it their sums of those. They land in the stages, which are idle by then, since
// such a cluster has a single tile.
template <typename Block>
__device__ TileRows join_splits(const Block& block, typename Block::Sums& sums, TileRows rows) {
  const int32_t splits = block.tiling().splits;
  const auto rank = static_cast<int32_t>(block.rank);
  const int32_t octets = (rows.count + 7) / 8;
  const int32_t share = (octets + splits - 1) / splits;
  const int32_t own_octets = max(min(share, octets - rank * share), 0);
  constexpr int octet_bytes = Block::multiplying_threads * sizeof(float4);
  const uint32_t inbox = block.base + threadIdx.x * sizeof(float4);  // [part][octet of the share]

  if (threadIdx.x == 0) block.sums_arrived().arrive_expecting(splits * own_octets * octet_bytes);
  if (static_cast<int32_t>(threadIdx.x % warp_size) < splits)
    block.stages_idle().arrive_in(threadIdx.x % warp_size);
  block.stages_idle().await(0);
  int32_t owner = 0;
  int32_t place = 0;
#pragma unroll
  for (int octet = 0; octet < Block::octets; ++octet) {
    if (octet < octets)
      send_floats(owner, inbox + (rank * share + place) * octet_bytes, sums[octet], block.sums_arrived());
    if (++place == share) {
      place = 0;
      ++owner;
    }
  }
  block.sums_arrived().await(0);

  // The share's first octet takes the place of the tile's.
#pragma unroll
  for (int octet = 0; octet < (Block::octets + 1) / 2; ++octet) {
    if (octet >= own_octets) break;
    float4 total = load_shared_floats(inbox + octet * octet_bytes);
#pragma unroll 1
    for (int32_t part = 1; part < splits; ++part) {
      const float4 more = load_shared_floats(inbox + (part * share + octet) * octet_bytes);
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    sums[octet][0] = total.x;
    sums[octet][1] = total.y;
    sums[octet][2] = total.z;
    sums[octet][3] = total.w;
  }
  const int32_t skipped = rank * share * 8;
  return {rows.first + skipped, min(rows.count - skipped, share * 8)};
}

}  // namespace infer_dist
