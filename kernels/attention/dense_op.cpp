#include "kernels/attention/dense_op.h"

#include <algorithm>

#include "kernels/attention/plan.h"

namespace infer_dist::kernels {
namespace {

TensorView attention_view(const StridedView& strided) {
  TensorView view{strided.data, strided.dtype};
  std::copy_n(strided.shape, strided.axes, view.shape);
  std::copy_n(strided.strides, strided.axes, view.strides);
  return view;
}

}  // namespace

AttentionSpec dense_attention_spec(const Op& op, const std::vector<TensorType>& inputs) {
  const auto& attention = op.as<op::DenseAttention>();
  const auto in = name_operands<op::DenseAttention::Inputs<TensorType>>(inputs);
  const auto size = [](const TensorType& type, int axis) {
    return static_cast<int32_t>(type.shape[axis].factor);
  };
  return {.query_heads = size(in.q, 2),
          .kv_heads = size(in.k, 2),
          .head_size = size(in.q, 3),
          .value_size = size(in.v, 3),
          .group = attention.group,
          .group_offset = attention.group_offset,
          .query_dtype = in.q.dtype,
          .kv_dtype = in.k.dtype,
          .mask = attention.mask};
}

AttentionSpec dense_attention_spec(const Binding& node) {
  return dense_attention_spec(node.op, {node.inputs.begin(), node.inputs.end()});
}

Kernel bind_dense_attention(const Binding& node, std::shared_ptr<AttentionKernels> kernels, Memory& memory,
                            void* stream) {
  const auto in = node.in<op::DenseAttention>();
  const auto batch = static_cast<int32_t>(in.q.shape[0].factor);
  const auto queries = static_cast<int32_t>(in.q.shape[1].factor);
  std::vector<AttentionSequence> sequences(batch);
  for (int32_t entry = 0; entry < batch; ++entry) {
    sequences[entry] = {.entry = entry,
                        .queries = queries,
                        .keys = static_cast<int32_t>(in.k.shape[1].factor),
                        .cache_index = entry};
  }
  const AttentionCapacity capacity{batch * queries, batch, queries == 1};
  AttentionPlanner planner(dense_attention_spec(node), kernels->tiling());
  const AttentionLayout layout = planner.layout(capacity);
  std::vector<std::byte> planned(layout.bytes());
  planner.plan(sequences, capacity, planned.data());
  const std::shared_ptr<std::byte> plan = memory.allocate(layout.bytes());
  memory.write(plan.get(), planned.data(), layout.bytes());

  return [node, layout, plan, stream, kernels = std::move(kernels)](const Launch& launch) {
    const TensorArgs<op::DenseAttention> args = node.tensor_args<op::DenseAttention>(launch);
    kernels->run({.q = attention_view(args.in.q),
                  .cache = {.k = attention_view(args.in.k),
                            .v = attention_view(args.in.v),
                            .lengths = attention_view(args.in.lengths)},
                  .out = attention_view(args.out.y),
                  .scale = args.op.scale,
                  .soft_cap = args.op.soft_cap,
                  .bias = attention_view(args.in.bias)},
                 {.layout = layout, .plan = plan.get(), .workspace = args.workspace, .stream = stream});
  };
}

}  // namespace infer_dist::kernels
