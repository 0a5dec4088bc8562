#pragma once

#include <vector>

#include "kernels/gemm/cublas_library.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist::kernels {

// Throws an Error unless `status` is success. `action` completes the message "cuBLASLt failed ...".
void check_cublas(cublasStatus_t status, const char* action);
cudaDataType_t cublas_type(DType dtype);
// What we ask of the heuristic: a workspace of `cuda_linear_workspace`, and sums in float32. `may_split`
// allows split-K algorithms.
cublasLtMatmulPreferenceOpaque_t cublas_preference(bool may_split);

// Owns a cuBLASLt handle.
class Cublas {
 public:
  Cublas();
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  cublasLtHandle_t handle() const { return handle_; }

 private:
  const CublasFunctions& functions_ = cublas_functions();
  cublasLtHandle_t handle_ = nullptr;
};

// cuBLASLt's algorithms for a GEMM of one shape, with no fused work but the bias, in the order of its
// heuristic. An FP8 GEMM may have none.
class CublasGemm {
 public:
  // `may_split` allows split-K algorithms.
  CublasGemm(const Cublas& library, const FusedGemm& gemm, bool may_split, size_t most_algorithms);

  int32_t algorithms() const { return static_cast<int32_t>(algorithms_.size()); }
  void launch(const FusedGemm& gemm, int32_t algorithm, void* workspace, cudaStream_t stream);

 private:
  cublasLtHandle_t handle_;
  cublasLtMatrixLayoutOpaque_t weight_;
  cublasLtMatrixLayoutOpaque_t x_;
  cublasLtMatrixLayoutOpaque_t y_;
  std::vector<cublasLtMatmulAlgo_t> algorithms_;
};

}  // namespace infer_dist::kernels
