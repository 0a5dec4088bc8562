#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist {

// Times ways to compute a plain layer, in 16 bits or e4m3, on random numbers in memory of its own.
class GemmBench {
 public:
  using Candidate = std::function<void(const FusedGemm& gemm, void* workspace)>;

  // For layers of this shape, and up to its rows. Null if the GPU has no room.
  static std::unique_ptr<GemmBench> make(const FusedGemm& largest, int64_t workspace_bytes,
                                         const CudaContext& context);

  GemmBench(const GemmBench&) = delete;
  GemmBench& operator=(const GemmBench&) = delete;
  ~GemmBench();

  // Whether the results have the same bits. For a fixed order, the numbers make any other order show.
  bool agree(int32_t rows, const Candidate& one, const Candidate& other);
  // The microseconds of each way. They are infinite for one that does not agree with `ways[reference]`.
  std::vector<float> time(int32_t rows, const std::vector<Candidate>& candidates, size_t reference);

 private:
  GemmBench(const FusedGemm& largest, const CudaContext& context) : gemm_(largest), context_(context) {}

  void magnify_rounding() const;
  uint64_t checksum_of(const Candidate& candidate);
  float time_once(const Candidate& candidate, int32_t launches);

  FusedGemm gemm_;
  CudaContext context_;
  std::byte* memory_ = nullptr;  // begins with the copies of the weight
  int64_t weight_bytes_ = 0;
  int64_t copies_ = 0;
  int64_t next_copy_ = 0;
  void* workspace_ = nullptr;
  unsigned long long* checksum_ = nullptr;
  cudaEvent_t begun_ = nullptr;
  cudaEvent_t ended_ = nullptr;
};

}  // namespace infer_dist
