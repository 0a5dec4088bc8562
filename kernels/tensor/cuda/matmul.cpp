#include "kernels/tensor/cuda/matmul.h"

#include <bit>

#include "core/ir/extents.h"
#include "core/ops/tensor/matmul.h"
#include "kernels/tensor/cuda/kernels.h"
#include "kernels/tensor/pointwise_loop.h"

// cuBLASLt is column-major, so y = a b is computed as y^T = b^T a^T. A row-major matrix is its own transpose
// there.

namespace infer_dist::kernels {
namespace {

// An operand of [batch, rows, columns], as cuBLASLt sees it.
struct BlasMatrices {
  cublasLtMatrixLayoutOpaque_t layout{};
  cublasOperation_t operation;
  uint32_t alignment;  // in bytes, of every row or column

  explicit BlasMatrices(const Operand& operand) {
    const Extents shape = extents_of(operand);
    const Extents& strides = operand.strides;
    const bool is_row_major = strides[2] == 1 && strides[1] >= shape[2];
    operation = is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    const int64_t leading = strides[is_row_major ? 1 : 2];
    const CublasFunctions& cublas = cublas_functions();
    check_cublas(cublas.matrix_layout_init(&layout, sizeof layout, cublas_type(operand.dtype),
                                           shape[is_row_major ? 2 : 1], shape[is_row_major ? 1 : 2], leading),
                 "describing a matrix");
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      check_cublas(cublas.matrix_layout_set_attribute(&layout, attribute, &value, sizeof value),
                   "describing a batch");
    };
    if (shape[0] > INT32_MAX) throw InputError("cuBLASLt cannot multiply {} matrices at once", shape[0]);
    const int64_t batch_stride = shape[0] > 1 ? strides[0] : 0;
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(shape[0]));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    // The graph's inputs are aligned as our own memory is.
    const uint64_t bits = reinterpret_cast<uintptr_t>(operand.data) | operand.input_offset |
                          (leading | batch_stride) * size_of(operand.dtype) | 256;
    alignment = 1U << std::countr_zero(bits);
  }
};

class CublasMatMul {
 public:
  CublasMatMul(const Binding& node, const Cublas& library)
      : handle_(library.handle()),
        a_(node.in<op::MatMul>().a),
        b_(node.in<op::MatMul>().b),
        y_(node.outputs[0]) {
    const Operand bias = node.in<op::MatMul>().bias;
    // The heuristic reads the bias's address only for its alignment, and `assign_strides` promises 16 bytes.
    alignas(32) static const char placeholder[32] = {};
    cublasLtMatmulDescOpaque_t matmul = describe(!bias            ? nullptr
                                                 : bias.input < 0 ? bias.data
                                                                  : placeholder + 16);
    cublasLtMatmulPreferenceOpaque_t preference = cublas_preference(true);
    for (auto [attribute, bytes] : {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b_.alignment),
                                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a_.alignment},
                                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, y_.alignment},
                                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, y_.alignment}}) {
      check_cublas(
          cublas_functions().matmul_preference_set_attribute(&preference, attribute, &bytes, sizeof bytes),
          "describing a preference");
    }
    int found = 0;
    check_cublas(
        cublas_functions().matmul_algo_get_heuristic(handle_, &matmul, &b_.layout, &a_.layout, &y_.layout,
                                                     &y_.layout, &preference, 1, &chosen_, &found),
        "choosing an algorithm");
    if (found == 0) throw Error("cuBLASLt has no algorithm for it");
  }

  void launch(const TensorArgs<op::MatMul>& args, cudaStream_t stream) {
    cublasLtMatmulDescOpaque_t matmul = describe(args.in.bias.data);
    const float one = 1;
    const float zero = 0;
    void* y = args.out.y.data;
    check_cublas(cublas_functions().matmul(handle_, &matmul, &one, args.in.b.data, &b_.layout, args.in.a.data,
                                           &a_.layout, &zero, y, &y_.layout, y, &y_.layout, &chosen_.algo,
                                           args.workspace, cuda_linear_workspace, stream),
                 "launching a product");
  }

 private:
  cublasLtMatmulDescOpaque_t describe(const void* bias) const {
    const CublasFunctions& cublas = cublas_functions();
    cublasLtMatmulDescOpaque_t matmul{};
    check_cublas(cublas.matmul_desc_init(&matmul, sizeof matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F),
                 "describing a product");
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check_cublas(cublas.matmul_desc_set_attribute(&matmul, attribute, static_cast<const void*>(&value),
                                                    sizeof value),
                   "describing a product");
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
    if (bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    return matmul;
  }

  cublasLtHandle_t handle_;
  BlasMatrices a_;
  BlasMatrices b_;
  BlasMatrices y_;
  cublasLtMatmulHeuristicResult_t chosen_{};
};

}  // namespace

Kernel bind_cublas_matmul(const Binding& node, const Cublas& library, const CudaContext& context) {
  return [node, context, product = CublasMatMul(node, library)](const Launch& launch) mutable {
    const TensorArgs<op::MatMul> args = node.tensor_args<op::MatMul>(launch);
    product.launch(args, context.stream);
    const StridedView& y = args.out.y;
    if (args.op.activation)
      pointwise_cuda(context, {activation_program(*args.op.activation, y.dtype), {y}, {y}});
  };
}

}  // namespace infer_dist::kernels
