#include "kernels/attention/decoder_op.h"

#include "core/ops/attention.h"
#include "core/ops/symbols.h"

namespace infer_dist::kernels {
namespace {

// A placeholder in the tensors' shapes for the numbers of tokens and sequences. The kernels take the true
// numbers from the step's attention plan.
constexpr int64_t any_count = INT32_MAX;

TensorView heads_of(const MatrixView& rows, int64_t head_size) {
  return {rows.data,
          rows.dtype,
          {1, any_count, rows.columns / head_size, head_size},
          {0, rows.stride, head_size, 1}};
}

TensorView pages_of(const MatrixView& cache, const AttentionShape& shape) {
  return {cache.data,
          cache.dtype,
          {cache.rows, shape.page_size, shape.kv_heads, shape.head_size},
          {cache.stride, shape.head_size, int64_t{shape.page_size} * shape.head_size, 1}};
}

AttentionTensors tensors_of_op(const Args<op::Attention>& args) {
  const AttentionShape& shape = args.op.shape;
  const auto& in = args.in;
  const MatrixView& table = in.page_table;
  return {.q = heads_of(in.q, shape.head_size),
          .cache = {.k = pages_of(in.k_cache, shape),
                    .v = pages_of(in.v_cache, shape),
                    .page_table = {table.data,
                                   DType::int32,
                                   {table.rows, table.columns, 1, 1},
                                   {table.stride, 1, 0, 0}},
                    .lengths = {in.kv_lengths.data, DType::int32, {any_count, 1, 1, 1}, {1, 0, 0, 0}}},
          .out = heads_of(args.out.y, shape.head_size),
          .scale = args.op.scale,
          .soft_cap = args.op.soft_cap,
          .alibi_slopes = {
              in.alibi_slopes.data, DType::float32, {any_count, shape.query_heads, 1, 1}, {0, 1, 0, 0}}};
}

}  // namespace

AttentionSpec attention_spec(const AttentionShape& shape, DType dtype) {
  return {.query_heads = shape.query_heads,
          .kv_heads = shape.kv_heads,
          .head_size = shape.head_size,
          .value_size = shape.head_size,
          .group = shape.group,
          .group_offset = shape.group_offset,
          .query_dtype = dtype,
          .kv_dtype = shape.cache_dtype(dtype),
          .page_size = shape.page_size,
          .mask = {.left = shape.window > 0 ? shape.window - 1 : AttentionMask::unbounded, .right = 0}};
}

AttentionOptions attention_options(const KernelOptions& options) {
  return {.backend = options.attention_backend, .fixed_order = options.fixed_order};
}

AttentionSequence attention_sequence(const StepSequence& sequence) {
  return {.first_query = sequence.first_token,
          .queries = sequence.token_count,
          .keys = sequence.start + sequence.token_count,
          .cache_index = sequence.slot};
}

AttentionCapacity attention_capacity(const Sizes& sizes) {
  return {static_cast<int32_t>(sizes.of(symbol::tokens)), static_cast<int32_t>(sizes.of(symbol::sequences)),
          sizes.of(symbol::query_length) == 1};
}

int64_t attention_workspace(const AttentionSpec& spec, const AttentionKernels& kernels) {
  return kernels.workspace_bytes({spec, kernels.tiling(), {}});
}

Kernel bind_attention(const Binding& node, std::span<const Sizes> buckets,
                      std::shared_ptr<AttentionKernels> kernels, void* stream) {
  const auto in = node.in<op::Attention>();
  if (!in.plan) throw Error("attention has no plan");
  for (const Sizes& bucket : buckets)
    kernels->prepare(tensors_of_op(node.args<op::Attention>({bucket})), attention_capacity(bucket));
  return [node, stream, kernels = std::move(kernels),
          spec = attention_spec(node.op.as<op::Attention>().shape, in.q.dtype)](const Launch& launch) {
    const Args<op::Attention> args = node.args<op::Attention>(launch);
    kernels->run(tensors_of_op(args), {.layout = {spec, kernels->tiling(), attention_capacity(launch.sizes)},
                                       .plan = args.in.plan.as<std::byte>(),
                                       .workspace = args.workspace,
                                       .stream = stream});
  };
}

}  // namespace infer_dist::kernels
