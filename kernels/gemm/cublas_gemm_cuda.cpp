#include "kernels/gemm/cublas_gemm.h"

#include <span>

#include "core/base/error.h"

// cuBLASLt is column-major, so `y[M, N] = x[M, K] weight[N, K]^T` is computed as
// `y^T[N, M] = (weight^T)^T x^T`. The weight is cuBLASLt's A, transposed, and x is its B.

namespace infer_dist::kernels {
namespace {

// Descriptors are initialised inside their opaque structs, so there is nothing to destroy.
cublasLtMatrixLayoutOpaque_t transposed_layout(DType dtype, int64_t rows, int64_t columns, int64_t stride) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_cublas(cublas_functions().matrix_layout_init(&layout, sizeof layout, cublas_type(dtype), columns,
                                                     rows, stride),
               "describing a matrix");
  return layout;
}

cublasLtMatrixLayoutOpaque_t operand_layout(const FusedGemm& gemm, int64_t rows, int64_t stride) {
  return gemm.is_scaled() ? transposed_layout(DType::float8_e4m3, rows, 2 * int64_t{gemm.width}, 2 * stride)
                          : transposed_layout(gemm.dtype, rows, gemm.width, stride);
}

cublasLtMatmulDescOpaque_t describe_matmul(const FusedGemm& gemm) {
  cublasLtMatmulDescOpaque_t matmul{};
  check_cublas(cublas_functions().matmul_desc_init(&matmul, sizeof matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F),
               "describing a product");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_cublas(cublas_functions().matmul_desc_set_attribute(&matmul, attribute,
                                                              static_cast<const void*>(&value), sizeof value),
                 "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (const void* bias = gemm.epilogue.bias) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
#if CUDART_VERSION >= 12090
  if (gemm.is_scaled()) {
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F});
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F});
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, gemm.scales.weight);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, gemm.scales.x);
    if (gemm.epilogue.bias != nullptr)
      set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, int32_t{cublas_type(gemm.dtype)});
  }
#endif
  return matmul;
}

}  // namespace

void check_cublas(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error("cuBLASLt failed {}: {}", action, cublas_functions().get_status_string(status));
}

cudaDataType_t cublas_type(DType dtype) {
  if (dtype == DType::float8_e4m3) return CUDA_R_8F_E4M3;
  return dtype == DType::bfloat16 ? CUDA_R_16BF : dtype == DType::float16 ? CUDA_R_16F : CUDA_R_32F;
}

cublasLtMatmulPreferenceOpaque_t cublas_preference(bool may_split) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check_cublas(cublas_functions().matmul_preference_init(&preference, sizeof preference),
               "describing a preference");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(
        cublas_functions().matmul_preference_set_attribute(&preference, attribute, &value, sizeof value),
        "describing a preference");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{cuda_linear_workspace});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t{16});  // x may be a view into a wider matrix
  // cuBLASLt's other split-K schemes reduce in the output's 16-bit type, which loses precision.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{may_split ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_NONE});
  return preference;
}

Cublas::Cublas() { check_cublas(functions_.create(&handle_), "to start"); }

Cublas::~Cublas() { functions_.destroy(handle_); }

CublasGemm::CublasGemm(const Cublas& library, const FusedGemm& gemm, bool may_split, size_t most_algorithms)
    : handle_(library.handle()),
      weight_(operand_layout(gemm, gemm.epilogue.outputs, gemm.weight.stride)),
      x_(operand_layout(gemm, gemm.rows, gemm.x.stride)),
      y_(transposed_layout(gemm.epilogue.kind == Epilogue::Kind::float32 ? DType::float32 : gemm.dtype,
                           gemm.rows, gemm.epilogue.outputs, gemm.epilogue.y.stride)) {
  if (gemm.is_scaled() && CUDART_VERSION < 12090) return;  // per-row FP8 scales came with CUDA 12.9
  cublasLtMatmulDescOpaque_t matmul = describe_matmul(gemm);
  cublasLtMatmulPreferenceOpaque_t preference = cublas_preference(may_split);
  std::vector<cublasLtMatmulHeuristicResult_t> results(most_algorithms);
  int found = 0;
  const cublasStatus_t status =
      cublas_functions().matmul_algo_get_heuristic(handle_, &matmul, &weight_, &x_, &y_, &y_, &preference,
                                                   static_cast<int>(results.size()), results.data(), &found);
  if (gemm.is_scaled() && status == CUBLAS_STATUS_NOT_SUPPORTED) return;
  check_cublas(status, "choosing an algorithm");
  for (const auto& result : std::span(results).first(found)) {
    if (result.state == CUBLAS_STATUS_SUCCESS) algorithms_.push_back(result.algo);
  }
  if (algorithms_.empty() && !gemm.is_scaled())
    throw Error("cuBLASLt has no algorithm for {} x {} x {}", gemm.rows, gemm.epilogue.outputs, gemm.width);
}

void CublasGemm::launch(const FusedGemm& gemm, int32_t algorithm, void* workspace, cudaStream_t stream) {
  cublasLtMatmulDescOpaque_t matmul = describe_matmul(gemm);
  const float one = 1;
  const float zero = 0;
  void* y = gemm.epilogue.y.data;
  check_cublas(cublas_functions().matmul(handle_, &matmul, &one, gemm.weight.data, &weight_, gemm.x.data, &x_,
                                         &zero, y, &y_, y, &y_, &algorithms_.at(algorithm), workspace,
                                         cuda_linear_workspace, stream),
               "launching a product");
}

}  // namespace infer_dist::kernels
