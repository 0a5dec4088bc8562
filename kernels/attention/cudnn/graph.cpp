#include "kernels/attention/cudnn/graph.h"

#include <bit>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

constexpr CudnnAxes single_element = {1, 1, 1, 1};

}  // namespace

CudnnDescriptor CudnnGraph::describe(int64_t id, cudnnDataType_t type, const CudnnAxes& shape,
                                     const CudnnAxes& strides, int64_t alignment) {
  return CudnnDescriptor(library_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set_each(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
      .set_each(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment);
}

CudnnTensor CudnnGraph::array(int64_t argument, cudnnDataType_t type, const CudnnAxes& shape,
                              const CudnnAxes& strides, const std::optional<CudnnTensor>& starts) {
  arguments_.push_back(argument);
  CudnnDescriptor tensor = describe(argument, type, shape, strides, type == CUDNN_DATA_FLOAT ? 4 : 16);
  if (starts) tensor.set(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, starts->descriptor);
  return {tensor.finalize(), shape};
}

CudnnTensor CudnnGraph::host_value(int64_t id, cudnnDataType_t type) {
  return {describe(id, type, single_element, single_element)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          single_element};
}

CudnnTensor CudnnGraph::scalar(int64_t argument) {
  arguments_.push_back(argument);
  return host_value(argument, CUDNN_DATA_FLOAT);
}

CudnnTensor CudnnGraph::constant(cudnnDataType_t type, uint32_t bits) {
  constants_.push_back({next_id_, bits});
  return host_value(next_id_++, type);
}

CudnnTensor CudnnGraph::constant(float value) {
  return constant(CUDNN_DATA_FLOAT, std::bit_cast<uint32_t>(value));
}

CudnnTensor CudnnGraph::constant(int32_t value) {
  return constant(CUDNN_DATA_INT32, std::bit_cast<uint32_t>(value));
}

CudnnTensor CudnnGraph::temporary(cudnnDataType_t type, const CudnnAxes& shape, bool transposed) {
  const int64_t matrix = shape[2] * shape[3];
  const CudnnAxes strides{shape[1] * matrix, matrix, transposed ? 1 : shape[3], transposed ? shape[2] : 1};
  return {describe(next_id_++, type, shape, strides)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          shape};
}

void CudnnGraph::add_pointwise(CudnnDescriptor& how, cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic,
                               std::initializer_list<CudnnTensor> inputs, const CudnnTensor& result) {
  constexpr std::array ports{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  how.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, arithmetic)
      .finalize();
  CudnnDescriptor operation(library_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor);
  size_t port = 0;
  for (const CudnnTensor& input : inputs) operation.set(ports.at(port++), input.descriptor);
  operations_.push_back(operation.finalize());
}

void CudnnGraph::apply(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic,
                       std::initializer_list<CudnnTensor> inputs, const CudnnTensor& result) {
  CudnnDescriptor how(library_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  add_pointwise(how, mode, arithmetic, inputs, result);
}

CudnnTensor CudnnGraph::apply(cudnnPointwiseMode_t mode, cudnnDataType_t type,
                              std::initializer_list<CudnnTensor> inputs) {
  CudnnTensor result = temporary(type, inputs.begin()->shape);
  apply(mode, type, inputs, result);
  return result;
}

CudnnTensor CudnnGraph::indices(const CudnnTensor& like, int64_t axis, cudnnDataType_t arithmetic) {
  CudnnTensor result = temporary(CUDNN_DATA_INT32, like.shape);
  CudnnDescriptor how(library_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  how.set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis);
  add_pointwise(how, CUDNN_POINTWISE_GEN_INDEX, arithmetic, {like}, result);
  return result;
}

CudnnTensor CudnnGraph::reduce_rows(cudnnReduceTensorOp_t reduction, const CudnnTensor& input) {
  CudnnTensor result = temporary(CUDNN_DATA_FLOAT, {input.shape[0], input.shape[1], input.shape[2], 1});
  CudnnDescriptor how(library_, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  how.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, reduction)
      .finalize();
  operations_.push_back(CudnnDescriptor(library_, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input.descriptor)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
                            .finalize());
  return result;
}

void CudnnGraph::multiply(const CudnnTensor& left, const CudnnTensor& right, const CudnnTensor& result,
                          const CudnnTensor& rows, CudnnDescriptor::Attribute bounded,
                          const CudnnTensor& bound) {
  CudnnDescriptor how(library_, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  how.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT).finalize();
  operations_.push_back(CudnnDescriptor(library_, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, how)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, rows.descriptor)
                            .set(bounded, bound.descriptor)
                            .finalize());
}

void CudnnGraph::load_pages(const CudnnTensor& pages, const CudnnTensor& table, const CudnnTensor& lengths,
                            const CudnnTensor& result) {
  operations_.push_back(CudnnDescriptor(library_, CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC, pages.descriptor)
                            .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC, table.descriptor)
                            .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC, lengths.descriptor)
                            .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC, result.descriptor)
                            .finalize());
}

std::string CudnnGraph::compile(int64_t workspace_bytes) {
  CudnnDescriptor graph(library_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library_.handle());
  std::string refusal = graph.try_finalize();
  if (!refusal.empty()) return refusal;

  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    CudnnDescriptor advice(library_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    advice.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
        .finalize();
    for (const CudnnDescriptor& engine :
         advice.list(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      CudnnDescriptor plan(library_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library_.handle())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine);
      std::string reason = plan.try_finalize();
      if (reason.empty()) {
        const int64_t needed = plan.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
        if (needed <= workspace_bytes) {
          plan_ = plan;
          return "";
        }
        reason = fmt::format("it needs {} bytes of workspace, and {} are left", needed, workspace_bytes);
      }
      if (refusal.empty()) refusal = std::move(reason);
    }
  }
  if (!refusal.empty()) return refusal;
  return "no engine takes the graph, or NVRTC is missing (CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr says "
         "why)";
}

void CudnnGraph::launch(std::span<void* const> arguments, void* workspace, cudaStream_t stream) {
  if (!plan_) throw Error("a cuDNN graph was launched before it was compiled");
  std::vector<int64_t> ids = arguments_;
  std::vector<void*> addresses;
  addresses.reserve(arguments_.size() + constants_.size());
  for (const int64_t argument : arguments_) addresses.push_back(arguments[argument]);
  for (Constant& value : constants_) {
    ids.push_back(value.id);
    addresses.push_back(&value.bits);
  }
  CudnnDescriptor pack(library_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .set_each(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set_each(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
      .finalize();
  library_.execute(plan_->raw(), pack.raw(), stream);
}

}  // namespace infer_dist::kernels
