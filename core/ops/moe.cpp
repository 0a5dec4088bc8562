#include "core/ops/moe.h"

#include <algorithm>
#include <cmath>

#include "core/ops/quantize.h"
#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

// Rows times top-k, as a symbolic dimension.
Dim route_count(const TensorType& choices) { return {choices.rows().symbol, choices.columns()}; }

// The experts whose weights this rank holds. The default is expert parallelism, which splits the experts
// evenly over the ranks. Under --reproducible (`p.gathers()`), every rank instead holds a column-parallel
// shard of every expert, so that no sum crosses ranks.
Range held_experts(const Partitioner& p, int64_t experts) {
  return p.gathers() ? Range{0, experts} : even_part(experts, p.parallel().size, p.parallel().rank);
}

}  // namespace

Route::Outputs<OutputType> Route::infer(const Inputs<InputType>& in) const {
  const Dim rows = in.logits.rows();
  expect(in.logits.dtype == DType::float32 && in.logits.columns() >= experts &&
             (rows == symbol::tokens || rows == symbol::logit_rows),
         "logits must be float32, with T or R rows and a column for each expert");
  expect(in.counts == step_input_types().counts, "counts must be the step's counts");
  expect(top_k > 0 && top_k <= std::min(experts, max_top_k) && experts <= max_experts,
         "top-k must be from 1 to min(experts, max_top_k), and experts at most max_experts");
  return {matrix_type(DType::int32, rows, top_k), matrix_type(DType::float32, rows, top_k)};
}

void Route::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Route::attributes() const {
  return fmt::format("experts={} top_k={} renormalize={}", experts, top_k, renormalize);
}

GroupRoutes::Outputs<OutputType> GroupRoutes::infer(const Inputs<InputType>& in) const {
  expect(in.choices.dtype == DType::int32 && in.choices.rows().factor == 1,
         "choices must be int32[rows, top-k], as Route gives them");
  return {matrix_type(DType::int32, route_count(in.choices), 1), matrix_type(DType::int32, 1, held.size())};
}

void GroupRoutes::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  p.emit(GroupRoutes{held_experts(p, held.size())}, {p.replicated(in.choices)}, Sharding{});
}

ExpertLinear::Outputs<OutputType> ExpertLinear::infer(const Inputs<InputType>& in) const {
  const Dim routes = in.routes.rows();
  expect(in.routes.dtype == DType::int32 && (in.x.rows() == routes || in.x.rows() == routes.symbol),
         "routes must be int32, and x must have a row for each token or for each route");
  const auto expect_weight = [&](const InputType& weight, const InputType& scales) {
    expect(weight.rows() == in.ends.columns() * outputs && weight.columns() == in.x.columns(),
           "weight and up must be [local experts * N, K], where K is x's width");
    if (in.x_scales || scales) expect_scaled_pair(in.x, in.x_scales, weight, scales);
  };
  expect_weight(in.weight, in.weight_scales);
  if (in.up) expect_weight(in.up, in.up_scales);
  const DType dtype = output_dtype.value_or(in.x.dtype);
  expect(is_float(dtype), "the output must have a float dtype");
  return {matrix_type(dtype, routes, outputs)};
}

// With expert parallelism, a rank writes only the rows of the routes to its local experts. The output is
// still marked as replicated, so that no collective is inserted. That is safe because its only reader, the
// next ExpertLinear or SumExperts, uses only those rows.
void ExpertLinear::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (in.x_scales != no_value) p.refuse("its scales must be added after partitioning");
  const int64_t columns = p.unsharded(in.x).type.columns();
  // If x comes from the gate and up projection, its columns are padded for alignment, and K is padded to
  // match.
  const bool is_padded = p.is_sharded(in.x) || p.graph().type(p.local(in.x)).columns() > columns;
  const Shard k_shard = is_padded ? aligned_whole(columns) : Shard{0, {0, columns}, columns};
  const Shard n_shard = p.gathers() ? shard_of(Axis{}, outputs, p.parallel()) : aligned_whole(outputs);
  const auto local_weight = [&](ValueId weight) {
    if (weight == no_value) return no_value;
    const WeightSpec rows =
        take_expert_rows(p.unsharded(weight).weight, outputs, held_experts(p, experts), n_shard);
    return p.add_weight(weight, take_columns(rows, k_shard));
  };
  ExpertLinear local = *this;
  local.outputs = n_shard.width;
  p.emit(local,
         {p.replicated(in.x, k_shard.width), p.replicated(in.routes), p.local(in.ends),
          local_weight(in.weight), local_weight(in.up)},
         p.gathers() ? Sharding::along(Axis{}) : Sharding{});
}

// Routing happens on the device, so `flops` and `count_bytes` assume that tokens choose experts uniformly.
int64_t ExpertLinear::flops(const Inputs<InputType>& in, const Workload& work) const {
  const int64_t elements = in.weight.elements(work.sizes) + in.up.elements(work.sizes);
  return 2 * work.sizes.of(in.routes.rows()) * elements / experts;
}

void ExpertLinear::count_bytes(const Inputs<InputType>& in, const Workload& work,
                               Inputs<int64_t>& bytes) const {
  const Dim routes = in.routes.rows();
  // A token chooses a given expert with probability top-k / experts. An expert's weights are read if at least
  // one token chooses it.
  const double fraction_of_experts_used = 1 - std::pow(1 - static_cast<double>(routes.factor) / experts,
                                                       static_cast<double>(work.sizes.of(routes.symbol)));
  for (int64_t* weight : {&bytes.weight, &bytes.up, &bytes.weight_scales, &bytes.up_scales})
    *weight = std::llround(static_cast<double>(*weight) * fraction_of_experts_used);
}

std::string ExpertLinear::attributes() const {
  return fmt::format("experts={} {}", experts, name_of(function));
}

std::string ExpertLinear::label(const Inputs<InputType>& in) const {
  return fmt::format("{}{} {}x{}", in.x_scales ? "scaled_" : "", name, in.up ? 2 * outputs : outputs,
                     in.x.columns());
}

SumExperts::Outputs<OutputType> SumExperts::infer(const Inputs<InputType>& in) const {
  expect(in.x.rows() == route_count(in.choices) &&
             in.weights == matrix_type(DType::float32, in.choices.rows(), in.choices.columns()),
         "x must have a row for each route, and weights must be float32 in the shape of choices");
  return {matrix_type(in.x.dtype, in.choices.rows(), in.x.columns())};
}

void SumExperts::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  p.emit(SumExperts{held_experts(p, held.size())},
         {p.local(in.x), p.replicated(in.choices), p.replicated(in.weights)},
         p.gathers() ? Sharding::along(Axis{}) : Sharding::partial());
}

}  // namespace infer_dist::op
