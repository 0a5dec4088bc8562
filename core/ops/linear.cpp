#include "core/ops/linear.h"

#include "core/ops/quantize.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

using LinearValues = Linear::Inputs<ValueId>;

// The part of the bias that belongs to this rank's shard of N, the output features.
ValueId bias_columns(Partitioner& p, ValueId bias, const Shard& outputs) {
  return bias != no_value ? p.add_weight(bias, take_columns(p.unsharded(bias).weight, outputs)) : no_value;
}

// Column-parallel, as in Megatron: N is sharded, so each rank computes some output features from all of x.
void shard_outputs(const Linear& linear, Partitioner& p, const LinearValues& in) {
  p.emit(linear,
         {p.replicated(in.x), p.weight_rows(in.weight), bias_columns(p, in.bias, p.row_shard(in.weight))},
         Sharding::along(*p.unsharded(in.weight).row_axis));
}

// Row-parallel, as in Megatron: K is sharded, so each rank multiplies its columns of x, and the result is a
// partial sum.
void shard_inputs(const Linear& linear, Partitioner& p, const LinearValues& in) {
  const WeightSpec& weight = p.unsharded(in.weight).weight;
  const Shard inputs = shard_of(p.sharding(in.x).axis, weight.columns, p.parallel());
  LinearValues local{p.local(in.x), p.add_weight(in.weight, take_columns(weight, inputs))};
  if (in.bias != no_value) {
    // The sum over ranks must hold the bias once, so all ranks but the first add zeros.
    WeightSpec bias = p.unsharded(in.bias).weight;
    if (p.parallel().rank != 0) bias.pieces.clear();
    local.bias = p.add_weight(in.bias, std::move(bias));
  }
  p.emit(linear, local, Sharding::partial());
}

// Replaces a row-parallel layer under --reproducible: x is all-gathered and N is sharded, so that no sum
// crosses ranks.
void gather_inputs(const Linear& linear, Partitioner& p, const LinearValues& in) {
  const WeightSpec& weight = p.unsharded(in.weight).weight;
  // The padding of the gathered x depends on the number of ranks, and a kernel's summation order may depend
  // on K. So x is trimmed to a K that is the same for any number of ranks.
  const bool is_padded = p.sharding(in.x).axis.kind == Axis::Kind::features;
  const Shard inputs =
      is_padded ? aligned_whole(weight.columns) : Shard{0, {0, weight.columns}, weight.columns};
  const Shard outputs = shard_of(Axis{}, weight.rows, p.parallel());
  p.emit(linear,
         {p.replicated(in.x, inputs.width),
          p.add_weight(in.weight, take_columns(take_rows(weight, outputs), inputs)),
          bias_columns(p, in.bias, outputs)},
         Sharding::along(Axis{}));
}

}  // namespace

Linear::Outputs<OutputType> Linear::infer(const Inputs<InputType>& in) const {
  expect(in.weight.rows().is_constant() && in.weight.columns() == in.x.columns(),
         "weight must be [N, K] with a constant N, where K is x's width");
  if (in.x_scales || in.weight_scales) expect_scaled_pair(in.x, in.x_scales, in.weight, in.weight_scales);
  const DType dtype = output_dtype.value_or(in.x.dtype);
  expect(is_float(dtype), "the output must have a float dtype");
  const int64_t outputs = in.weight.rows().factor;
  if (in.bias) expect_vector(in.bias, dtype, outputs);
  return {matrix_type(dtype, in.x.rows(), outputs)};
}

void Linear::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (in.x_scales != no_value) p.refuse("its scales must be added after partitioning");
  // A model marks a layer as column-parallel by giving its weight a row axis.
  if (p.unsharded(in.weight).row_axis) return shard_outputs(*this, p, in);
  if (!p.is_sharded(in.x)) return p.replicate();
  p.gathers() ? gather_inputs(*this, p, in) : shard_inputs(*this, p, in);
}

int64_t Linear::flops(const Inputs<InputType>& in, const Workload& work) const {
  return 2 * work.sizes.of(in.x.rows()) * in.weight.elements(work.sizes);
}

std::string Linear::label(const Inputs<InputType>& in) const {
  return fmt::format("{}{} {}x{}", in.x_scales ? "scaled_" : "", name, in.weight.rows().factor,
                     in.weight.columns());
}

}  // namespace infer_dist::op
