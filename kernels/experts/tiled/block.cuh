#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/experts/tiled/arguments.h"
#include "kernels/linear/tiled/block.cuh"

// A block of the tiled kernel whose rows are places in the grouped routes, and each tile's of one expert.

namespace infer_dist {

// Walks the experts' tiles of rows in order. A warp looks at 32 experts at a time, one in each lane.
template <int Rows>
class RouteTiles {
 public:
  __device__ explicit RouteTiles(const GroupedArguments& arguments) : arguments_(arguments) {
    prefetch_near(arguments.ends + min(lane() * 8, arguments.experts - 1));
  }

  // `index` must not fall from call to call. Past the last tile there are no rows.
  __device__ TileRows find(int32_t index) {
    unsigned past = 0;
    while ((past = __ballot_sync(all_lanes, index < tiles_so_far_)) == 0) {
      first_expert_ += warp_size;
      if (first_expert_ >= arguments_.experts) return {0, 0};
      const int32_t expert = first_expert_ + lane();
      const bool exists = expert < arguments_.experts;
      begin_ = exists && expert > 0 ? arguments_.ends[expert - 1] : 0;
      count_ = exists ? arguments_.ends[expert] - begin_ : 0;
      tiles_so_far_ = __shfl_sync(all_lanes, tiles_so_far_, warp_size - 1) + sum_up_to_lane(tiles());
    }
    // An expert's tiles have like heights, since a low one takes as long to fetch its weights.
    const int32_t height = (count_ + 32 * tiles() - 1) / max(32 * tiles(), 1) * 32;
    const int32_t skipped = (index - tiles_so_far_ + tiles()) * height;
    const int owner = __ffs(static_cast<int>(past)) - 1;
    return {__shfl_sync(all_lanes, begin_ + skipped, owner),
            __shfl_sync(all_lanes, min(count_ - skipped, height), owner), first_expert_ + owner};
  }

 private:
  static __device__ int32_t lane() { return static_cast<int32_t>(threadIdx.x % warp_size); }
  __device__ int32_t tiles() const { return (count_ + Rows - 1) / Rows; }

  const GroupedArguments& arguments_;
  int32_t first_expert_ = -warp_size;
  int32_t begin_ = 0;
  int32_t count_ = 0;
  int32_t tiles_so_far_ = 0;  // with this lane's
};

template <int Rows, bool Scaled>
struct GroupedBlock : TiledBlock<2, Rows, false, false, Scaled> {
  static constexpr bool gathers = true;

  __device__ const GroupedArguments& grouped() const {
    return static_cast<const GroupedArguments&>(this->arguments);
  }

  template <int Height = Rows, typename Body>
  static __device__ void with_height(TileRows rows, const Body& body) {
    constexpr int lower = Height > 128 ? Height - 32 : Height / 2;
    if constexpr (Height > Rows / 4) {
      if (rows.count <= lower) return with_height<lower>(rows, body);
    }
    body.template operator()<Height>();
  }

  __device__ int32_t output_row(int32_t row) const { return grouped().routes[row]; }
  __device__ int32_t x_row(int32_t row) const { return output_row(row) / grouped().routes_of_row; }
  __device__ float x_scale(int32_t row) const { return grouped().layer.scales.x[x_row(row)]; }

  __device__ float weight_scale(TileRows rows, int32_t output) const {
    const int32_t outputs = grouped().expert_outputs;
    return output < outputs ? grouped().layer.scales.weight[rows.expert * outputs + output]
                            : grouped().up_scales[(rows.expert - 1) * outputs + output];
  }

  __device__ TileSteps<GroupedBlock::stage_columns> steps() const { return {0, grouped().steps, 0}; }

  // The tiles under way at one time share their rows and their experts.
  template <typename Body>
  __device__ void for_each_tile(const Body& body) const {
    await_earlier_kernels();
    RouteTiles<Rows> tiles(grouped());
    const int32_t weight_tiles = grouped().weight_units;
#pragma unroll 1
    for (auto unit = static_cast<int32_t>(blockIdx.x);; unit += static_cast<int32_t>(gridDim.x)) {
      const TileRows rows = tiles.find(unit / weight_tiles);
      if (rows.count == 0) return;
      body(unit % weight_tiles * GroupedBlock::groups * TiledLayout::group_pairs, rows);
    }
  }
};

}  // namespace infer_dist
