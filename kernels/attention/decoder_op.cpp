#include "kernels/attention/decoder_op.h"

namespace infer_dist {
namespace {

// Of tokens and sequences, which only a step's plan knows.
constexpr int64_t any_count = INT32_MAX;

TensorView heads_of(const Operand& rows, int64_t head_size) {
  return {rows.data,
          rows.dtype,
          {1, any_count, rows.columns / head_size, head_size},
          {0, rows.stride, head_size, 1}};
}

TensorView pages_of(const Operand& cache, const AttentionShape& shape) {
  return {cache.data,
          cache.dtype,
          {cache.held_rows, shape.page_size, shape.kv_heads, shape.head_size},
          {cache.stride, shape.head_size, int64_t{shape.page_size} * shape.head_size, 1}};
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

AttentionCapacity attention_capacity(const Bucket& bucket) {
  return {bucket.tokens, bucket.sequences, bucket.decode_only};
}

int64_t attention_workspace(const AttentionSpec& spec, const AttentionKernels& kernels) {
  return kernels.workspace_bytes({spec, kernels.tiling(), {}});
}

Kernel bind_attention(const Binding& binding, std::shared_ptr<AttentionKernels> kernels, void* stream) {
  const auto& attention = std::get<op::Attention>(binding.op);
  const AttentionShape& shape = attention.shape;
  const auto& in = binding.inputs;
  const AttentionTensors tensors{
      .q = heads_of(in[0], shape.head_size),
      .cache = {.k = pages_of(in[1], shape),
                .v = pages_of(in[2], shape),
                .page_table = {in[3].data,
                               DType::int32,
                               {in[3].held_rows, in[3].columns, 1, 1},
                               {in[3].stride, 1, 0, 0}},
                .lengths = {in[4].data, DType::int32, {any_count, 1, 1, 1}, {1, 0, 0, 0}}},
      .out = heads_of(binding.outputs[0], shape.head_size),
      .scale = attention.scale,
      .soft_cap = attention.soft_cap,
      .alibi_slopes = {in.size() > 5 ? in[5].data : nullptr,
                       DType::float32,
                       {any_count, shape.query_heads, 1, 1},
                       {0, 1, 0, 0}}};
  for (const Bucket& bucket : binding.buckets) kernels->prepare(tensors, attention_capacity(bucket));
  return [tensors, stream, kernels = std::move(kernels), spec = attention_spec(shape, in[0].dtype),
          plan = attention.plan, workspace = binding.workspace](const Launch& launch) {
    kernels->run(tensors, {.layout = {spec, kernels->tiling(), attention_capacity(launch.bucket)},
                           .plan = launch.step.attention_plans[plan],
                           .workspace = workspace,
                           .stream = stream});
  };
}

}  // namespace infer_dist
