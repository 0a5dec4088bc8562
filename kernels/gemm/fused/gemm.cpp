#include "kernels/gemm/fused/gemm.h"

namespace infer_dist {
namespace {

GemmMatrix matrix_of(const Operand& operand) { return {operand.data, operand.stride}; }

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

FusedGemm plain_gemm(const Binding& linear) {
  const Operand& x = linear.inputs[0];
  const Operand& y = linear.outputs[0];
  const bool scaled = std::holds_alternative<op::ScaledLinear>(linear.op);
  const size_t bias = scaled ? 4 : 2;
  const int64_t packed = scaled ? 2 : 1;
  return {.dtype = scaled ? y.dtype : x.dtype,
          .width = static_cast<int32_t>(x.columns / packed),
          .weight = {linear.inputs[1].data, linear.inputs[1].stride / packed},
          .x = {x.data, x.stride / packed},
          .epilogue = {.kind = y.dtype == DType::float32 ? Epilogue::Kind::float32 : Epilogue::Kind::plain,
                       .outputs = static_cast<int32_t>(y.columns),
                       .bias = linear.inputs.size() > bias ? linear.inputs[bias].data : nullptr,
                       .y = matrix_of(y)},
          .scales = scaled ? GemmScales{linear.inputs[3].as<float>(), linear.inputs[2].as<float>(),
                                        static_cast<int32_t>(linear.inputs[2].columns)}
                           : GemmScales{}};
}

std::optional<FusedGemm> with_epilogue(FusedGemm gemm, const Operand& gemm_output,
                                       const Binding& epilogue_op) {
  using Kind = Epilogue::Kind;
  Epilogue& epilogue = gemm.epilogue;
  const auto& in = epilogue_op.inputs;
  if (epilogue.kind != Kind::plain) return std::nullopt;
  if (const auto* activation = std::get_if<op::Activation>(&epilogue_op.op)) {
    if (!are_side_by_side(gemm_output, {in[0]})) return std::nullopt;
    epilogue.kind = Kind::activated;
    epilogue.function = activation->function;
  } else if (const auto* gated = std::get_if<op::GatedActivation>(&epilogue_op.op)) {
    if (!are_side_by_side(gemm_output, {in[0], in[1]})) return std::nullopt;
    epilogue.kind = Kind::gated;
    epilogue.function = gated->activation.function;
    epilogue.span = static_cast<int32_t>(in[0].columns);
  } else {
    if (!are_side_by_side(gemm_output, {in[0], in[3], in[4]})) return std::nullopt;
    const op::AppendKv& append = std::get<op::RotaryAppend>(epilogue_op.op).append;
    epilogue.kind = Kind::rotary_append;
    epilogue.span = append.head_size / 2;
    epilogue.query_heads = static_cast<int32_t>(in[0].columns / append.head_size);
    epilogue.kv_heads = static_cast<int32_t>(in[3].columns / append.head_size);
    epilogue.page_size = append.page_size;
    epilogue.positions = in[1].as<int32_t>();
    epilogue.frequencies = in[2].as<float>();
    epilogue.cache_rows = in[5].as<int32_t>();
    epilogue.k_cache = matrix_of(in[6]);
    epilogue.v_cache = matrix_of(in[7]);
    epilogue.float8_cache = in[6].dtype == DType::float8_e4m3;
  }
  epilogue.y = matrix_of(epilogue_op.outputs[0]);
  return gemm;
}

FusedGemm with_quantize(FusedGemm gemm, const Binding& quantize) {
  gemm.x = matrix_of(quantize.inputs[0]);
  gemm.scales.x = nullptr;
  return gemm;
}

std::optional<FusedGemm> with_norm(FusedGemm gemm, const Binding& binding) {
  const auto* added = std::get_if<op::AddNorm>(&binding.op);
  const op::Norm& norm = added != nullptr ? added->norm : std::get<op::Norm>(binding.op);
  const auto vectors = std::span(binding.inputs).subspan(added != nullptr ? 2 : 1);
  if (norm.centred || vectors.size() > 1) return std::nullopt;
  gemm.x = matrix_of(binding.inputs[0]);
  gemm.norm.weight = vectors[0].data;
  gemm.norm.epsilon = norm.epsilon;
  if (gemm.epilogue.kind == Epilogue::Kind::float32) gemm.norm.normed = binding.outputs.back().data;
  if (added != nullptr) {
    gemm.norm.addend = binding.inputs[1].data;
    gemm.norm.sum = binding.outputs[0].data;
  }
  return gemm;
}

}  // namespace infer_dist
