#include "kernels/linear/linear_cuda.h"

#include <cublasLt.h>

#include <map>

#include "core/error.h"
#include "kernels/linear/ordered_cuda.h"
#include "kernels/linear/streaming_cuda.h"

// cuBLASLt is column-major, so y[rows, out] = x[rows, in] weight[out, in]^T is computed as
// y^T[out, rows] = (weight^T)^T x^T: the weight is its A, transposed, and x its B.

namespace infer_dist {
namespace {

void check_cublas(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error("cuBLASLt failed {}: {}", action, cublasLtGetStatusString(status));
}

cudaDataType_t cuda_type(DType dtype) {
  return dtype == DType::bfloat16 ? CUDA_R_16BF : dtype == DType::float16 ? CUDA_R_16F : CUDA_R_32F;
}

// The descriptors live in their opaque structs, so they need no destruction.
cublasLtMatrixLayoutOpaque_t transposed_layout(const Operand& matrix, int64_t rows) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_cublas(
      cublasLtMatrixLayoutInit(&layout, cuda_type(matrix.dtype), matrix.columns, rows, matrix.stride),
      "describing a matrix");
  return layout;
}

cublasLtMatmulDescOpaque_t describe_product(const void* bias) {
  cublasLtMatmulDescOpaque_t product{};
  check_cublas(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describing a product");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_cublas(
        cublasLtMatmulDescSetAttribute(&product, attribute, static_cast<const void*>(&value), sizeof value),
        "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return product;
}

cublasLtMatmulPreferenceOpaque_t describe_preference(const KernelOptions& options) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check_cublas(cublasLtMatmulPreferenceInit(&preference), "describing a preference");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value),
                 "describing a preference");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{CudaLinears::workspace_bytes});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t{16});  // x may be a view
  // The other ways to split K sum in the output's 16 bits.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{options.fixed_order ? CUBLASLT_REDUCTION_SCHEME_NONE
                                   : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  return preference;
}

struct ProductShape {
  int64_t in;
  int64_t out;
  int64_t x_stride;
  DType input;
  DType output;
  bool bias;

  auto operator<=>(const ProductShape&) const = default;
};

struct ProductPlan {
  cublasLtMatrixLayoutOpaque_t weight;
  cublasLtMatrixLayoutOpaque_t x;
  cublasLtMatrixLayoutOpaque_t y;
  cublasLtMatmulAlgo_t algorithm;
};

}  // namespace

struct CudaLinears::State {
  CudaContext context;
  cublasLtHandle_t handle = nullptr;
  std::map<ProductShape, std::map<int64_t, ProductPlan>> plans;  // then by rows
};

CudaLinears::CudaLinears(const CudaContext& context) : state_(std::make_unique<State>(State{context})) {
  check_cublas(cublasLtCreate(&state_->handle), "to start");
}

CudaLinears::~CudaLinears() { cublasLtDestroy(state_->handle); }

Kernel CudaLinears::bind(const Binding& binding) {
  const Operand x = binding.inputs[0];
  const Operand weight = binding.inputs[1];
  const Operand y = binding.outputs[0];
  const void* bias = binding.inputs.size() > 2 ? binding.inputs[2].data : nullptr;
  if (weight.dtype != x.dtype) throw Error("a CUDA linear needs its weight in the type of x");

  const bool fixed_order = state_->context.options.fixed_order;
  // cuBLASLt's float32 kernels sum in different orders for different batches, even with K unsplit.
  if (fixed_order && x.dtype == DType::float32) return bind_ordered_linear(binding, state_->context);
  // It sums in another order than cuBLASLt, so a row's bits would depend on the size of its batch.
  const Kernel streaming = fixed_order ? Kernel() : bind_streaming_linear(binding, state_->context);
  const int64_t streamed_rows = streaming ? most_streaming_rows : 0;

  cublasLtMatmulDescOpaque_t product = describe_product(bias);
  cublasLtMatmulPreferenceOpaque_t preference = describe_preference(state_->context.options);
  auto* plans = &state_->plans[{x.columns, y.columns, x.stride, x.dtype, y.dtype, bias != nullptr}];
  for (const Bucket& bucket : binding.buckets) {
    const int64_t rows = row_count(x.rows, bucket);
    if (rows <= streamed_rows || plans->contains(rows)) continue;
    ProductPlan plan{transposed_layout(weight, y.columns), transposed_layout(x, rows),
                     transposed_layout(y, rows)};
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check_cublas(cublasLtMatmulAlgoGetHeuristic(state_->handle, &product, &plan.weight, &plan.x, &plan.y,
                                                &plan.y, &preference, 1, &best, &found),
                 "choosing an algorithm");
    if (found == 0) throw Error("cuBLASLt has no algorithm for {} x {} x {}", rows, y.columns, x.columns);
    plan.algorithm = best.algo;
    plans->emplace(rows, plan);
  }

  return [=, state = state_.get(), workspace = binding.workspace](const Launch& launch) mutable {
    if (launch.rows(x) <= streamed_rows) return streaming(launch);
    ProductPlan& plan = plans->at(launch.rows(x));
    const float one = 1;
    const float zero = 0;
    check_cublas(cublasLtMatmul(state->handle, &product, &one, weight.data, &plan.weight, x.data, &plan.x,
                                &zero, y.data, &plan.y, y.data, &plan.y, &plan.algorithm, workspace,
                                workspace_bytes, state->context.stream),
                 "launching a product");
  };
}

}  // namespace infer_dist
