#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist::kernels {

// Times and compares candidate kernels for a 16-bit or FP8 GEMM without fused work. It runs them on random
// data in its own memory, so it needs no loaded weights.
class GemmBench {
 public:
  using Candidate = std::function<void(const FusedGemm& gemm, void* workspace)>;

  // A bench for GEMMs of this shape with up to `largest.rows` rows. Null if the GPU has too little free
  // memory.
  static std::unique_ptr<GemmBench> make(const FusedGemm& largest, int64_t workspace_bytes,
                                         const CudaContext& context);

  GemmBench(const GemmBench&) = delete;
  GemmBench& operator=(const GemmBench&) = delete;
  ~GemmBench();

  // Whether the two give the same bits. With `fixed_order`, the data is chosen to expose any other order of
  // summation.
  bool agree(int32_t rows, const Candidate& one, const Candidate& other);
  // Each candidate's time in microseconds, or infinity if its bits differ from those of
  // `candidates[reference]`.
  std::vector<float> time(int32_t rows, const std::vector<Candidate>& candidates, size_t reference);

 private:
  GemmBench(const FusedGemm& largest, const CudaContext& context) : gemm_(largest), context_(context) {}

  void magnify_rounding() const;
  uint64_t checksum_of(const Candidate& candidate);
  float time_once(const Candidate& candidate, int32_t launches);

  FusedGemm gemm_;
  CudaContext context_;
  std::byte* memory_ = nullptr;  // one allocation, starting with the copies of the weight
  int64_t weight_bytes_ = 0;
  int64_t copies_ = 0;
  int64_t next_copy_ = 0;
  void* workspace_ = nullptr;
  unsigned long long* checksum_ = nullptr;
  cudaEvent_t begun_ = nullptr;
  cudaEvent_t ended_ = nullptr;
};

}  // namespace infer_dist::kernels
