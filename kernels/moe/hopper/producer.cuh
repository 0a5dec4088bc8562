#pragma once

#include "kernels/gemm/fused/norm_prologue.cuh"
#include "kernels/moe/hopper/block.cuh"
#include "kernels/moe/route_tiles.cuh"

// The grouped GEMM's producer warps. TMA loads the weights, but it cannot gather, so two warps copy the rows
// of x with cp.async.

namespace infer_dist::kernels {

constexpr int gathering_threads = 2 * warp_size;

// A box has 32 rows of one slab, and each warpgroup gets two: the same 32 outputs of the gate and of `up`, or
// without a gate 64 consecutive outputs.
template <typename Block>
__device__ void load_expert_stage(const Block& block, const StageRing& ring, int32_t first_pair,
                                  int32_t expert, int32_t column, uint64_t policy) {
  const GroupedArguments& arguments = block.grouped();
  constexpr int run = GemmSmemLayout::warpgroup_pairs;
  const bool is_gated = arguments.gemm.epilogue.kind == Epilogue::Kind::gated;
  ring.full().arrive_expect_tx(Block::slabs * Block::weight_slab_bytes);
#pragma unroll
  for (int box = 0; box < Block::slabs * 4; ++box) {
    const int32_t pair = first_pair + box / 2 % 2 * run;
    tma_load(block.weight_stage(ring.stage()) + box * run * GemmSmemLayout::slab_row_bytes,
             box % 2 == 0 ? arguments.weight : arguments.up,
             {column + box / 4 * GemmSmemLayout::slab_columns, is_gated ? pair : 2 * pair + box % 2 * run,
              expert, 0},
             ring.full(), policy);
  }
}

// Loads the weights, and schedules the block's tiles. It claims each from a global counter just before it
// needs it. So tiles that share weights or rows run at the same time, however uneven the earlier tiles were,
// and their data is read from memory only once.
template <typename Block>
__device__ void produce_expert_weights(const Block& block) {
  const GroupedArguments& arguments = block.grouped();
  const bool claims = threadIdx.x % warp_size == 0;
  const int32_t claiming_step = max(arguments.steps - 2, 0);
  StageRing ring = block.weight_ring();
  const uint64_t policy = l2_cache_policy(Block::rows == GroupedArguments::few_rows);
  StageRing posted = block.tile_queue();
  pdl_trigger_and_wait();
  RouteTiles<Block::rows, 32, GroupedArguments> tiles(arguments);
#pragma unroll 1
  for (auto unit = static_cast<int32_t>(blockIdx.x);;) {
    const TileRows rows = tiles.find(unit / arguments.weight_units);
    const int32_t first_pair =
        unit % arguments.weight_units * Block::warpgroups * GemmSmemLayout::warpgroup_pairs;
    block.post_tile(posted, first_pair, rows);
    if (rows.count == 0) break;
    uint32_t claimed = 0;
#pragma unroll 1
    for (int32_t step = 0; step < arguments.steps; ++step) {
      ring.wait_empty();
      if (elect_one())
        load_expert_stage(block, ring, first_pair, rows.expert, step * Block::stage_columns, policy);
      ring.advance();
      if (step == claiming_step && claims) claimed = atomicAdd(&arguments.tile_counter->claimed, 1);
    }
    unit = static_cast<int32_t>(gridDim.x + __shfl_sync(all_lanes, claimed, 0));
  }
  // The last block to finish resets the counters for the next launch.
  if (claims && atomicInc(&arguments.tile_counter->finished, gridDim.x - 1) == gridDim.x - 1)
    arguments.tile_counter->claimed = 0;
}

// first + words in one instruction, where the compiler would emit a chain of four.
__device__ inline const uint4* word_after(const uint4* first, uint32_t words) {
  const uint4* word = nullptr;
  asm volatile("mad.wide.u32 %0, %1, 16, %2;" : "=l"(word) : "r"(words), "l"(first));
  return word;
}

// Gathers the tile's rows of x, 8 rows in each pass, with a thread for each 16-byte word. Rows past the
// tile's end are never stored, so their contents do not matter. Those that the last passes reach are
// zero-filled, which makes the tensor cores draw less power, and the rest keep stale data.
template <typename Block>
__device__ void gather_x(const Block& block) {
  const FusedGemm& gemm = block.arguments.gemm;
  constexpr int passes = Block::rows / 8;
  const auto own_row = static_cast<int32_t>(threadIdx.x % gathering_threads / 8);
  const auto own_word = static_cast<int32_t>(threadIdx.x % 8);
  StageRing freed = block.weight_ring();
  StageRing landed = block.x_ring();
  block.for_each_tile([&](int32_t, TileRows rows) {
    // Eight lanes copy one row in each pass, and all need its offset in x. Each lane looks up the offsets for
    // every eighth pass, and shuffles then share them.
    uint32_t found[(passes + 7) / 8];
#pragma unroll
    for (int i = 0; i < (passes + 7) / 8; ++i) {
      found[i] = block.x_row(rows.first + min((i * 8 + own_word) * 8 + own_row, rows.count - 1)) *
                 static_cast<uint32_t>(gemm.x.stride / word_elements);
    }
    uint32_t first_words[passes];
#pragma unroll
    for (int pass = 0; pass < passes; ++pass)
      first_words[pass] = __shfl_sync(all_lanes, found[pass / 8], pass % 8, 8);
#pragma unroll 1
    for (int32_t step = 0; step < block.arguments.steps; ++step) {
      freed.wait_empty();
#pragma unroll
      for (int slab = 0; slab < Block::slabs; ++slab) {
        const int32_t word = (step * Block::slabs + slab) * 8 + own_word;
        const int32_t own_rows = word * word_elements < gemm.width ? rows.count - own_row : 0;
        const uint4* source = static_cast<const uint4*>(gemm.x.data) + word;
        const uint32_t destination = block.x_stage(freed.stage()) + slab * Block::x_slab_bytes +
                                     own_row * GemmSmemLayout::slab_row_bytes + (own_word ^ own_row) * 16;
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) {
          if (pass % (passes < 8 ? 1 : 4) == 0 && pass * 8 >= rows.count) break;
          cp_async(destination + pass * 8 * GemmSmemLayout::slab_row_bytes,
                   word_after(source, first_words[pass]), pass * 8 < own_rows);
        }
      }
      landed.full().arrive_after_cp_async();
      freed.advance();
      landed.advance();
    }
  });
  cp_async_commit();
  cp_async_wait<0>();
}

// Issues the async-proxy fence that makes the gathered rows visible to wgmma. The fence waits for the
// thread's own outstanding memory accesses and would stall any working warp, so it has a warp to itself.
template <typename Block>
__device__ void fence_gathered_x(const Block& block) {
  StageRing ring = block.weight_ring();
  StageRing landed = block.x_ring();
  block.for_each_tile([&](int32_t, TileRows) {
#pragma unroll 1
    for (int32_t step = 0; step < block.arguments.steps; ++step) {
      landed.wait_full();
      fence_async_proxy();
      if (elect_one()) ring.full().arrive();
      ring.advance();
      landed.advance();
    }
  });
}

}  // namespace infer_dist::kernels
