#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/gemm/hopper/arguments.h"

namespace infer_dist::kernels {

// Maps a grouped GEMM's row tile index to its expert and rows, on the device. A whole warp calls it, and
// scans 32 experts at a time, one in each lane.
//
// A tile has up to `Rows` rows, and all but an expert's last have a multiple of `Step`. `Arguments` provides
// the number of `experts`, and `ends`: where each expert's rows end in the list of routes sorted by expert.
template <int Rows, int Step, typename Arguments>
class RouteTiles {
 public:
  __device__ explicit RouteTiles(const Arguments& arguments) : arguments_(arguments) {
    prefetch_l1(arguments.ends + min(lane() * 8, arguments.experts - 1));
  }

  // `index` must not decrease between calls. Past the last tile, the result has no rows.
  __device__ TileRows find(int32_t index) {
    unsigned past = 0;
    while ((past = __ballot_sync(all_lanes, index < tiles_so_far_)) == 0) {
      first_expert_ += warp_size;
      if (first_expert_ >= arguments_.experts) return {0, 0};
      const int32_t expert = first_expert_ + lane();
      const bool exists = expert < arguments_.experts;
      begin_ = exists && expert > 0 ? arguments_.ends[expert - 1] : 0;
      count_ = exists ? arguments_.ends[expert] - begin_ : 0;
      tiles_so_far_ = __shfl_sync(all_lanes, tiles_so_far_, warp_size - 1) + warp_inclusive_sum(tiles());
    }
    // An expert's rows are spread evenly over its tiles, since a short tile loads as much weight as a tall
    // one.
    const int32_t height = (count_ + Step * tiles() - 1) / max(Step * tiles(), 1) * Step;
    const int32_t skipped = (index - tiles_so_far_ + tiles()) * height;
    const int owner = __ffs(static_cast<int>(past)) - 1;
    return {__shfl_sync(all_lanes, begin_ + skipped, owner),
            __shfl_sync(all_lanes, min(count_ - skipped, height), owner), first_expert_ + owner};
  }

 private:
  static __device__ int32_t lane() { return static_cast<int32_t>(threadIdx.x % warp_size); }
  __device__ int32_t tiles() const { return (count_ + Rows - 1) / Rows; }

  const Arguments& arguments_;
  int32_t first_expert_ = -warp_size;
  int32_t begin_ = 0;
  int32_t count_ = 0;
  int32_t tiles_so_far_ = 0;  // tiles of all experts up to and including this lane's
};

}  // namespace infer_dist::kernels
