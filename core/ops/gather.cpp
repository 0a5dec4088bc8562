#include "core/ops/gather.h"

#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

Embedding::Outputs<OutputType> Embedding::infer(const Inputs<InputType>& in) const {
  expect(in.ids == integer_per(symbol::tokens) && in.table.rows().is_constant(),
         "ids must be int32[T, 1], and table must have a constant number of rows");
  return {matrix_type(dtype, in.ids.rows(), in.table.columns())};
}

// With a sharded vocabulary, each rank looks up the ids in its shard and writes zeros for the others. The
// output is therefore a partial sum.
void Embedding::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (!p.unsharded(in.table).row_axis) return p.replicate();
  p.emit(Embedding{dtype, p.row_shard(in.table).origin}, {p.replicated(in.ids), p.weight_rows(in.table)},
         Sharding::partial());
}

void Embedding::count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const {
  bytes.table = matrix_type(in.table.dtype, in.ids.rows(), in.table.columns()).bytes(work.sizes);
}

std::string Embedding::attributes() const { return fmt::format("first_id={}", first_id); }

SelectRows::Outputs<OutputType> SelectRows::infer(const Inputs<InputType>& in) const {
  const StepInputs<TensorType> step = step_input_types();
  expect(in.x.rows() == symbol::tokens, "x must have a row for each token");
  expect(in.counts == step.counts && in.rows == step.rows,
         "counts and rows must be the step's counts and logit rows");
  return {matrix_type(in.x.dtype, symbol::logit_rows, in.x.columns())};
}

void SelectRows::partition(Partitioner& p, const Inputs<ValueId>& in) const { p.keep_sharding({in.x}); }

void SelectRows::count_bytes(const Inputs<InputType>& in, const Workload& work,
                             Inputs<int64_t>& bytes) const {
  bytes.x = infer(in).y.type.bytes(work.sizes);
}

JoinShards::Outputs<OutputType> JoinShards::infer(const Inputs<InputType>& in) const {
  const Dim rows = in.x.rows();
  expect(rows.factor % ranks == 0, "x must stack the same number of rows from every rank");
  expect(pieces >= ranks && in.x.columns() % ceil_div(pieces, ranks) == 0,
         "each rank must have a piece, and x's width must divide into the pieces of the largest shard");
  return {matrix_type(in.x.dtype, {rows.symbol, rows.factor / ranks}, piece_width(in.x.columns()) * pieces)};
}

void JoinShards::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

}  // namespace infer_dist::op
