#include "kernels/attention/cudnn/fused.h"

#include <limits>

namespace infer_dist::kernels {
namespace {

constexpr cudnnDataType_t float32 = CUDNN_DATA_FLOAT;
constexpr cudnnDataType_t int32 = CUDNN_DATA_INT32;
constexpr cudnnDataType_t boolean = CUDNN_DATA_BOOLEAN;

// Builds attention as a cuDNN graph, with the axes [entries, heads, rows, columns]. cuDNN recognises
// subgraphs by their exact operations and types, and skips masked blocks only if it recognises the mask. An
// equivalent formula would be slower, or refused.
class FusedDescriber {
 public:
  FusedDescriber(CudnnGraph& graph, const FusedShape& shape)
      : graph_(graph),
        shape_(shape),
        element_(shape_.dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16),
        query_counts_(list(fused::query_counts, int32, shape.entries)),
        key_counts_(list(fused::key_counts, int32, shape.entries)) {}

  void describe() {
    CudnnTensor scores =
        graph_.temporary(float32, {shape_.entries, shape_.query_heads, shape_.queries, shape_.keys});
    const CudnnTensor q = rows(fused::q, element_, shape_.head_size, shape_.q, fused::q_starts);
    graph_.multiply(q, cache(true), scores, query_counts_, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
                    key_counts_);
    scores = graph_.apply(CUDNN_POINTWISE_MUL, float32, {scores, graph_.scalar(fused::scale)});
    if (shape_.has_soft_cap) scores = cap(scores);
    scores = mask_padding(scores);
    if (shape_.right != AttentionMask::unbounded) scores = mask_right(scores);
    if (shape_.left != AttentionMask::unbounded) scores = mask_left(scores);
    const CudnnTensor weights = softmax(scores);
    const CudnnTensor out = rows(fused::out, element_, shape_.value_size, shape_.out, fused::out_starts);
    graph_.multiply(weights, cache(false), out, query_counts_,
                    CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, key_counts_);
  }

 private:
  CudnnTensor list(fused::Argument argument, cudnnDataType_t type, int64_t length) {
    return graph_.array(argument, type, {length, 1, 1, 1}, {1, 1, 1, 1});
  }

  CudnnTensor starts(fused::Argument argument) {
    return list(argument, CUDNN_DATA_INT64, shape_.entries + 1);
  }

  // A tensor with a row for each query and head: q, out or lse.
  CudnnTensor rows(fused::Argument argument, cudnnDataType_t type, int64_t columns,
                   const FusedStrides& strides, fused::Argument starts_argument) {
    return graph_.array(argument, type, {shape_.entries, shape_.query_heads, shape_.queries, columns},
                        {strides.entry, strides.head, strides.token, 1},
                        shape_.listed_queries ? std::optional(starts(starts_argument)) : std::nullopt);
  }

  // The operand K^T, or V.
  CudnnTensor cache(bool is_k) {
    const fused::Argument argument = is_k ? fused::k : fused::v;
    const FusedStrides& stored = is_k ? shape_.k : shape_.v;
    const int64_t size = is_k ? shape_.head_size : shape_.value_size;
    const auto transposed_if_k = [&](const CudnnAxes& axes) {
      return is_k ? CudnnAxes{axes[0], axes[1], axes[3], axes[2]} : axes;
    };
    const CudnnAxes strides{stored.entry, stored.head, stored.token, 1};
    const CudnnAxes operand = transposed_if_k({shape_.entries, shape_.kv_heads, shape_.keys, size});
    if (shape_.page_size == 0) {
      return graph_.array(argument, element_, operand, transposed_if_k(strides),
                          starts(is_k ? fused::k_starts : fused::v_starts));
    }
    const int64_t width = shape_.keys / shape_.page_size;
    CudnnTensor loaded = graph_.temporary(element_, operand, is_k);
    graph_.load_pages(
        graph_.array(argument, element_, {shape_.pages, shape_.kv_heads, shape_.page_size, size}, strides),
        graph_.array(is_k ? fused::k_pages : fused::v_pages, int32, {shape_.entries, 1, width, 1},
                     {width, width, 1, 1}),
        key_counts_, loaded);
    return loaded;
  }

  CudnnTensor cap(const CudnnTensor& scores) {
    const CudnnTensor limit = graph_.scalar(fused::soft_cap);
    const CudnnTensor ratio = graph_.apply(CUDNN_POINTWISE_DIV, float32, {scores, limit});
    return graph_.apply(CUDNN_POINTWISE_MUL, float32,
                        {graph_.apply(CUDNN_POINTWISE_TANH_FWD, float32, {ratio}), limit});
  }

  CudnnTensor keep(const CudnnTensor& scores, const CudnnTensor& seen) {
    const CudnnTensor masked = graph_.constant(-std::numeric_limits<float>::infinity());
    return graph_.apply(CUDNN_POINTWISE_BINARY_SELECT, float32, {scores, masked, seen});
  }

  CudnnTensor mask_padding(const CudnnTensor& scores) {
    const CudnnTensor query = graph_.indices(scores, 2, int32);
    const CudnnTensor key = graph_.indices(scores, 3, int32);
    const CudnnTensor true_query = graph_.apply(CUDNN_POINTWISE_CMP_LT, boolean, {query, query_counts_});
    const CudnnTensor true_key = graph_.apply(CUDNN_POINTWISE_CMP_LT, boolean, {key, key_counts_});
    return keep(scores, graph_.apply(CUDNN_POINTWISE_LOGICAL_AND, boolean, {true_query, true_key}));
  }

  // Keeps the scores with position + right >= key. A query's position is its index plus an offset, which is 0
  // for `top_left`, and otherwise key count - query count.
  CudnnTensor mask_right(const CudnnTensor& scores) {
    CudnnTensor reach = graph_.indices(scores, 2, float32);
    const CudnnTensor key = graph_.indices(scores, 3, float32);
    if (!shape_.top_left) {
      reach = graph_.apply(CUDNN_POINTWISE_ADD, int32, {reach, key_counts_});
      reach = graph_.apply(CUDNN_POINTWISE_SUB, int32, {reach, query_counts_});
    }
    if (shape_.right != 0)
      reach = graph_.apply(CUDNN_POINTWISE_ADD, int32, {reach, graph_.constant(shape_.right)});
    return keep(scores, graph_.apply(CUDNN_POINTWISE_CMP_GE, boolean, {reach, key}));
  }

  // Keeps the scores with key + left + 1 > position, computed as key + left + 1 - offset > query index, with
  // the same offset as in `mask_right`.
  CudnnTensor mask_left(const CudnnTensor& scores) {
    const CudnnTensor query = graph_.indices(scores, 2, float32);
    CudnnTensor reach = graph_.indices(scores, 3, float32);
    reach = graph_.apply(CUDNN_POINTWISE_ADD, int32, {reach, graph_.constant(shape_.left + 1)});
    if (!shape_.top_left) {
      reach = graph_.apply(CUDNN_POINTWISE_SUB, int32, {reach, key_counts_});
      reach = graph_.apply(CUDNN_POINTWISE_ADD, int32, {reach, query_counts_});
    }
    return keep(scores, graph_.apply(CUDNN_POINTWISE_CMP_GT, boolean, {reach, query}));
  }

  // The log-sum-exp is part of the pattern that cuDNN recognises, so it is computed even if it is not stored.
  CudnnTensor softmax(const CudnnTensor& scores) {
    const CudnnTensor largest = graph_.reduce_rows(CUDNN_REDUCE_TENSOR_MAX, scores);
    const CudnnTensor lowered = graph_.apply(CUDNN_POINTWISE_SUB, float32, {scores, largest});
    const CudnnTensor powers = graph_.apply(CUDNN_POINTWISE_EXP, float32, {lowered});
    const CudnnTensor sum = graph_.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, powers);
    const CudnnTensor logarithm = graph_.apply(CUDNN_POINTWISE_LOG, float32, {sum});
    graph_.apply(CUDNN_POINTWISE_ADD, float32, {largest, logarithm},
                 shape_.has_lse ? rows(fused::lse, float32, 1, shape_.lse, fused::lse_starts)
                                : graph_.temporary(float32, sum.shape));
    CudnnTensor weights = graph_.temporary(element_, scores.shape);
    graph_.apply(CUDNN_POINTWISE_DIV, float32, {powers, sum}, weights);
    return weights;
  }

  CudnnGraph& graph_;
  const FusedShape& shape_;
  cudnnDataType_t element_;
  CudnnTensor query_counts_;
  CudnnTensor key_counts_;
};

}  // namespace

CudnnGraph describe_fused_attention(const CudnnLibrary& library, const FusedShape& shape) {
  CudnnGraph graph(library, fused::argument_count);
  FusedDescriber(graph, shape).describe();
  return graph;
}

}  // namespace infer_dist::kernels
