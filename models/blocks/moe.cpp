#include "models/blocks/moe.h"

#include <fmt/core.h>

#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/passes/shard.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {
namespace {

// Where a checkpoint stores the experts' gate, up or down projection.
struct ExpertMatrix {
  std::string own_module;      // the module's name, if each expert has its own tensors
  std::string stacked_tensor;  // the tensor's name, if all are in one [experts, parts * rows, columns]
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t parts = 1;  // 2 for gate and up, which share a stacked tensor
  int64_t part = 0;
};

// Adds one [experts * N, K] weight that holds this projection of every expert.
ValueId add_expert_weight(DecoderBuilder& builder, const std::string& module, bool stacked, int64_t experts,
                          const ExpertMatrix& matrix) {
  std::vector<WeightPiece> pieces;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const int64_t first = stacked ? (expert * matrix.parts + matrix.part) * matrix.rows : 0;
    pieces.push_back({.tensor = stacked ? fmt::format("{}.{}", module, matrix.stacked_tensor)
                                        : fmt::format("{}.{}.{}.weight", module, expert, matrix.own_module),
                      .shape = stacked ? std::vector{experts, matrix.parts * matrix.rows, matrix.columns}
                                       : std::vector{matrix.rows, matrix.columns},
                      .rows = {first, first + matrix.rows},
                      .columns = {0, matrix.columns},
                      .to_row = expert * matrix.rows});
  }
  return builder.graph().add_weight(
      builder.scoped("experts." + matrix.own_module),
      builder.gemm_weight(experts * matrix.rows, matrix.columns, std::move(pieces)));
}

ValueId router_logits(DecoderBuilder& builder, const std::string& module, int64_t experts, ValueId x) {
  const std::string tensor = module + ".weight";
  const int64_t width = builder.width_of(x);
  // N is padded, since the GEMM needs aligned output rows. Routing never reads the padding's logits.
  WeightSpec weight = builder.gemm_weight(round_up(experts, feature_alignment), width,
                                          {whole_tensor(tensor, experts, width)});
  return builder.apply("router", op::Linear{DType::float32},
                       {x, builder.graph().add_weight(module, std::move(weight))});
}

}  // namespace

ValueId Moe::operator()(DecoderBuilder& builder, ValueId x) const {
  const bool stacked = builder.is_stored(builder.stored_name(layer + "mlp.experts.gate_up_proj"));
  const std::string module = builder.stored_name(layer + (stacked ? "mlp" : names.moe));
  const int64_t hidden = builder.width_of(x);
  const Range all{0, routing.experts};
  Graph& graph = builder.graph();

  const auto routed =
      graph.add(builder.scoped("route"), op::Route{routing.experts, routing.top_k, routing.renormalize},
                {router_logits(builder, module + ".gate", routing.experts, x), builder.step().counts});
  const auto groups = graph.add(builder.scoped("groups"), op::GroupRoutes{all}, {routed.choices});

  const auto weight = [&](const ExpertMatrix& matrix) {
    return add_expert_weight(builder, module + ".experts", stacked, routing.experts, matrix);
  };
  const ValueId gate = weight({names.gate, "gate_up_proj", width, hidden, 2, 0});
  const ValueId up = weight({names.up, "gate_up_proj", width, hidden, 2, 1});
  const ValueId down = weight({names.down, "down_proj", hidden, width});
  const ValueId inner =
      builder.apply("experts.gate_up", op::ExpertLinear{routing.experts, width, activation.function},
                    {x, groups.routes, groups.ends, gate, up});
  const ValueId outputs = builder.apply("experts.down", op::ExpertLinear{routing.experts, hidden},
                                        {inner, groups.routes, groups.ends, down});
  return builder.apply("experts", op::SumExperts{all}, {outputs, routed.choices, routed.weights});
}

}  // namespace infer_dist::models
