#include "kernels/gemm/fused/operands.h"

#include <algorithm>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/quantize.h"
#include "core/ops/rope.h"

namespace infer_dist::kernels {
namespace {

GemmMatrix matrix_of(const MatrixView& view) { return {view.data, view.stride}; }

FusedGemm plain_gemm(const Args<op::Linear>& linear) {
  const auto& in = linear.in;
  const MatrixView& y = linear.out.y;
  const bool scaled = is_float8(in.x.dtype);
  const int64_t packed = scaled ? 2 : 1;  // the kernels count K in 16-bit words, which hold two FP8 elements
  return {.dtype = scaled ? y.dtype : in.x.dtype,
          .rows = static_cast<int32_t>(y.rows),
          .width = static_cast<int32_t>(in.x.columns / packed),
          .weight = {in.weight.data, in.weight.stride / packed},
          .x = {in.x.data, in.x.stride / packed},
          .epilogue = {.kind = y.dtype == DType::float32 ? Epilogue::Kind::float32 : Epilogue::Kind::plain,
                       .outputs = static_cast<int32_t>(y.columns),
                       .bias = in.bias.data,
                       .y = matrix_of(y)},
          .scales = scaled ? GemmScales{in.weight_scales.as<float>(), in.x_scales.as<float>(),
                                        static_cast<int32_t>(in.x_scales.columns)}
                           : GemmScales{}};
}

void add_prologue(FusedGemm& gemm, const Args<op::Quantize>& quantize) {
  gemm.x = matrix_of(quantize.in.x);
  gemm.scales.x = nullptr;
}

void add_prologue(FusedGemm& gemm, const Args<op::Norm>& norm) {
  gemm.x = matrix_of(norm.in.x);
  gemm.norm = {.addend = norm.in.residual.data,
               .sum = norm.out.sum.data,
               .weight = norm.in.weight.data,
               .epsilon = norm.op.epsilon,
               // A float32 output marks a router or an LM head. The experts read a router's normalised input
               // too, so the prologue must store it. Before any other Linear, the GEMM is the norm's only
               // reader (see find_cuda_fusion_groups).
               .normed = gemm.epilogue.kind == Epilogue::Kind::float32 ? norm.out.y.data : nullptr};
}

void add_epilogue(Epilogue& epilogue, const Args<op::Activation>& activation) {
  epilogue.kind = activation.in.up ? Epilogue::Kind::gated : Epilogue::Kind::activated;
  epilogue.function = activation.op.function;
  if (activation.in.up) epilogue.span = static_cast<int32_t>(activation.in.x.columns);
  epilogue.y = matrix_of(activation.out.y);
}

void add_epilogue(Epilogue& epilogue, const Args<op::AppendKv>& append) {
  const auto& in = append.in;
  epilogue.kind = Epilogue::Kind::rope_append;
  epilogue.span = append.op.head_size / 2;
  epilogue.query_heads = static_cast<int32_t>(in.q.columns / append.op.head_size);
  epilogue.kv_heads = static_cast<int32_t>(in.k.columns / append.op.head_size);
  epilogue.page_size = append.op.page_size;
  epilogue.positions = in.positions.as<int32_t>();
  epilogue.frequencies = in.frequencies.as<float>();
  epilogue.cache_rows = in.cache_rows.as<int32_t>();
  epilogue.k_cache = matrix_of(in.k_cache);
  epilogue.v_cache = matrix_of(in.v_cache);
  epilogue.float8_cache = is_float8(in.k_cache.dtype);
  epilogue.y = matrix_of(append.out.q);
}

}  // namespace

FusedGemm fused_gemm(std::span<const Binding> nodes, const Launch& launch) {
  const auto linear =
      std::ranges::find_if(nodes, [](const Binding& node) { return node.op.is<op::Linear>(); });
  FusedGemm gemm = plain_gemm(linear->args<op::Linear>(launch));
  // Each prologue node replaces gemm.x by its own input. Going from the last node to the first leaves the
  // input of the earliest one there: the Norm's, if both a Norm and a Quantize are fused.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (node->op.is<op::Activation>()) add_epilogue(gemm.epilogue, node->args<op::Activation>(launch));
    if (node->op.is<op::AppendKv>()) add_epilogue(gemm.epilogue, node->args<op::AppendKv>(launch));
    if (node->op.is<op::Quantize>()) add_prologue(gemm, node->args<op::Quantize>(launch));
    if (node->op.is<op::Norm>()) add_prologue(gemm, node->args<op::Norm>(launch));
  }
  return gemm;
}

bool has_gemm_plan(const Binding& linear, bool has_hopper_gemm) {
  return !linear.in<op::Linear>().x_scales ||
         (has_hopper_gemm && linear.out<op::Linear>().y.dtype != DType::float32);
}

}  // namespace infer_dist::kernels
