#include "kernels/linear/fused/layer.h"

namespace infer_dist {
namespace {

LinearMatrix matrix_of(const Operand& operand) { return {operand.data, operand.stride}; }

// Whether `parts` are all the columns of `whole`, in order.
bool are_side_by_side(const Operand& whole, std::initializer_list<Operand> parts) {
  int64_t column = 0;
  for (const Operand& part : parts) {
    if (part.data != whole.as<std::byte>() + column * size_of(whole.dtype)) return false;
    column += part.columns;
  }
  return column == whole.columns;
}

}  // namespace

FusedLinear plain_linear(const Binding& linear) {
  const Operand& x = linear.inputs[0];
  const Operand& y = linear.outputs[0];
  const bool scaled = std::holds_alternative<op::ScaledLinear>(linear.op);
  const size_t bias = scaled ? 4 : 2;
  const int64_t packed = scaled ? 2 : 1;
  return {
      .dtype = scaled ? y.dtype : x.dtype,
      .width = static_cast<int32_t>(x.columns / packed),
      .weight = {linear.inputs[1].data, linear.inputs[1].stride / packed},
      .x = {x.data, x.stride / packed},
      .output = {.kind = y.dtype == DType::float32 ? LinearOutput::Kind::float32 : LinearOutput::Kind::plain,
                 .outputs = static_cast<int32_t>(y.columns),
                 .bias = linear.inputs.size() > bias ? linear.inputs[bias].data : nullptr,
                 .y = matrix_of(y)},
      .scales = scaled ? LinearScales{linear.inputs[3].as<float>(), linear.inputs[2].as<float>(),
                                      static_cast<int32_t>(linear.inputs[2].columns)}
                       : LinearScales{}};
}

std::optional<FusedLinear> with_reader(FusedLinear layer, const Operand& product, const Binding& reader) {
  using Kind = LinearOutput::Kind;
  LinearOutput& output = layer.output;
  const auto& in = reader.inputs;
  if (output.kind != Kind::plain) return std::nullopt;
  if (const auto* activation = std::get_if<op::Activation>(&reader.op)) {
    if (!are_side_by_side(product, {in[0]})) return std::nullopt;
    output.kind = Kind::activated;
    output.function = activation->function;
  } else if (const auto* gated = std::get_if<op::GatedActivation>(&reader.op)) {
    if (!are_side_by_side(product, {in[0], in[1]})) return std::nullopt;
    output.kind = Kind::gated;
    output.function = gated->activation.function;
    output.span = static_cast<int32_t>(in[0].columns);
  } else {
    if (!are_side_by_side(product, {in[0], in[3], in[4]})) return std::nullopt;
    const op::AppendKv& append = std::get<op::RotaryAppend>(reader.op).append;
    output.kind = Kind::rotary_append;
    output.span = append.head_size / 2;
    output.query_heads = static_cast<int32_t>(in[0].columns / append.head_size);
    output.kv_heads = static_cast<int32_t>(in[3].columns / append.head_size);
    output.page_size = append.page_size;
    output.positions = in[1].as<int32_t>();
    output.frequencies = in[2].as<float>();
    output.cache_rows = in[5].as<int32_t>();
    output.k_cache = matrix_of(in[6]);
    output.v_cache = matrix_of(in[7]);
    output.float8_cache = in[6].dtype == DType::float8_e4m3;
  }
  output.y = matrix_of(reader.outputs[0]);
  return layer;
}

FusedLinear with_quantize(FusedLinear layer, const Binding& quantize) {
  layer.x = matrix_of(quantize.inputs[0]);
  layer.scales.x = nullptr;
  return layer;
}

std::optional<FusedLinear> with_norm(FusedLinear layer, const Binding& binding) {
  const auto* added = std::get_if<op::AddNorm>(&binding.op);
  const op::Norm& norm = added != nullptr ? added->norm : std::get<op::Norm>(binding.op);
  const auto vectors = std::span(binding.inputs).subspan(added != nullptr ? 2 : 1);
  if (norm.centred || vectors.size() > 1) return std::nullopt;
  layer.x = matrix_of(binding.inputs[0]);
  layer.norm.weight = vectors[0].data;
  layer.norm.epsilon = norm.epsilon;
  if (layer.output.kind == LinearOutput::Kind::float32) layer.norm.normed = binding.outputs.back().data;
  if (added != nullptr) {
    layer.norm.addend = binding.inputs[1].data;
    layer.norm.sum = binding.outputs[0].data;
  }
  return layer;
}

}  // namespace infer_dist
