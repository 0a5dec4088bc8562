#include "kernels/linear/streaming_cuda.h"

#include <algorithm>

#include "kernels/linear/streaming_kernel.cuh"

namespace infer_dist {
namespace {

template <typename T>
StreamingArguments<T> plain_arguments(const Binding& linear) {
  using Kind = typename StreamingOutput<T>::Kind;
  const Operand& y = linear.outputs[0];
  StreamingArguments<T> arguments{.weight = Rows<T>(linear.inputs[1]),
                                  .width = static_cast<int32_t>(linear.inputs[0].columns),
                                  .x = Rows<T>(linear.inputs[0]),
                                  .norm = {},
                                  .output = {}};
  StreamingOutput<T>& output = arguments.output;
  output.kind = y.dtype == DType::float32 ? Kind::float32 : Kind::plain;
  output.outputs = static_cast<int32_t>(y.columns);
  output.bias = linear.inputs.size() > 2 ? linear.inputs[2].data : nullptr;
  output.y = Rows<T>(y);
  output.float32_y = Rows<float>(y);
  return arguments;
}

// Whether `parts` are all the columns of `whole`, in order.
bool are_side_by_side(const Operand& whole, std::initializer_list<Operand> parts) {
  int64_t column = 0;
  for (const Operand& part : parts) {
    if (part.data != whole.as<std::byte>() + column * size_of(whole.dtype)) return false;
    column += part.columns;
  }
  return column == whole.columns;
}

// Makes the kernel also do the work of `reader`, which alone reads the product, if it can.
template <typename T>
bool take_over_reader(StreamingOutput<T>& output, const Operand& product, const Binding& reader) {
  using Kind = typename StreamingOutput<T>::Kind;
  const auto& in = reader.inputs;
  if (output.kind != Kind::plain) return false;
  if (const auto* activation = std::get_if<op::Activation>(&reader.op)) {
    if (!are_side_by_side(product, {in[0]})) return false;
    output.kind = Kind::activated;
    output.function = activation->function;
  } else if (const auto* gated = std::get_if<op::GatedActivation>(&reader.op)) {
    if (!are_side_by_side(product, {in[0], in[1]})) return false;
    output.kind = Kind::gated;
    output.function = gated->activation.function;
    output.span = static_cast<int32_t>(in[0].columns);
  } else {
    if (!are_side_by_side(product, {in[0], in[3], in[4]})) return false;
    const op::AppendKv& append = std::get<op::RotaryAppend>(reader.op).append;
    output.kind = Kind::rotary_append;
    output.span = append.head_size / 2;
    output.query_heads = static_cast<int32_t>(in[0].columns / append.head_size);
    output.kv_heads = static_cast<int32_t>(in[3].columns / append.head_size);
    output.page_size = append.page_size;
    output.positions = in[1].as<int32_t>();
    output.frequencies = in[2].as<float>();
    output.cache_rows = in[5].as<int32_t>();
    output.k_cache = Rows<T>(in[6]);
    output.v_cache = Rows<T>(in[7]);
  }
  output.y = Rows<T>(reader.outputs[0]);
  return true;
}

// Likewise for the norm that makes x. If it cannot, the result's norm has no weight.
template <typename T>
StreamingArguments<T> with_norm(StreamingArguments<T> arguments, const Binding& binding) {
  const auto* added = std::get_if<op::AddNorm>(&binding.op);
  const op::Norm& norm = added != nullptr ? added->norm : std::get<op::Norm>(binding.op);
  const auto vectors = std::span(binding.inputs).subspan(added != nullptr ? 2 : 1);
  if (norm.centred || vectors.size() > 1) return arguments;
  arguments.x = Rows<T>(binding.inputs[0]);
  arguments.norm.weight = vectors[0].as<T>();
  arguments.norm.epsilon = norm.epsilon;
  if (added != nullptr) {
    arguments.norm.addend = binding.inputs[1].as<T>();
    arguments.norm.sum = binding.outputs[0].as<T>();
  }
  return arguments;
}

template <typename Shape, bool Normed, typename T>
void launch_streaming_shape(StreamingArguments<T> arguments, const CudaContext& context) {
  arguments.groups = static_cast<int32_t>(ceil_div(arguments.output.pairs(), Shape::pairs));
  // A block for each group lets the GPU balance them. Where a block is costly to start, only as many are
  // launched as run at once, with equal shares.
  const int64_t groups_each =
      Normed || Shape::rows > 8 ? ceil_div(arguments.groups, Shape::blocks_at_once * context.multiprocessors)
                                : 1;
  const int shared_bytes = Normed ? arguments.width * sizeof(T) : 0;
  launch_kernel(context, streaming_linear_kernel<T, Shape, Normed>,
                {dim3(ceil_div(arguments.groups, groups_each)), streaming_threads, shared_bytes}, arguments);
}

template <typename T>
void launch_streaming(StreamingArguments<T> arguments, int64_t rows, const CudaContext& context) {
  using FourRows = StreamingShape<2, 1, 2, 2, 2>;
  arguments.rows = static_cast<int32_t>(rows);
  if (arguments.norm.weight != nullptr) return launch_streaming_shape<FourRows, true>(arguments, context);
  if (rows <= 4) return launch_streaming_shape<FourRows, false>(arguments, context);
  if (rows <= 8) return launch_streaming_shape<StreamingShape<1, 1, 4, 2>, false>(arguments, context);
  if (rows <= 16) return launch_streaming_shape<StreamingShape<1, 2, 2, 2>, false>(arguments, context);
  launch_streaming_shape<StreamingShape<2, 4, 2, 1>, false>(arguments, context);
}

template <typename Bind>
Kernel for_half_types(DType dtype, const Bind& bind) {
  if (dtype == DType::bfloat16) return bind(Bfloat16{});
  return dtype == DType::float16 ? bind(Float16{}) : Kernel();
}

}  // namespace

Kernel bind_streaming_linear(const Binding& binding, const CudaContext& context) {
  const Operand x = binding.inputs[0];
  return for_half_types(x.dtype, [&]<typename T>(T) -> Kernel {
    return [=, arguments = plain_arguments<T>(binding)](const Launch& launch) {
      launch_streaming(arguments, launch.rows(x), context);
    };
  });
}

Kernel bind_streaming_chain(std::span<const Binding> chain, const std::vector<Kernel>& parts,
                            const CudaContext& context) {
  const bool has_norm = !std::holds_alternative<op::Linear>(chain.front().op);
  const bool has_reader = !std::holds_alternative<op::Linear>(chain.back().op);
  const Binding& linear = chain[has_norm ? 1 : 0];
  const Operand x = linear.inputs[0];
  return for_half_types(x.dtype, [&]<typename T>(T) -> Kernel {
    StreamingArguments<T> arguments = plain_arguments<T>(linear);
    const bool leaves_reader =
        has_reader && !take_over_reader(arguments.output, linear.outputs[0], chain.back());
    const StreamingArguments<T> normed = has_norm ? with_norm(arguments, chain.front()) : arguments;
    return [=](const Launch& launch) {
      const int64_t rows = launch.rows(x);
      if (rows > most_streaming_rows) {
        for (const Kernel& part : parts) part(launch);
        return;
      }
      const bool takes_norm = normed.norm.weight != nullptr && rows == 1;
      if (has_norm && !takes_norm) parts.front()(launch);
      launch_streaming(takes_norm ? normed : arguments, rows, context);
      if (leaves_reader) parts.back()(launch);
    };
  });
}

}  // namespace infer_dist
