#include "core/ops/view.h"

#include "core/passes/partition.h"

namespace infer_dist::op {

Slice::Outputs<OutputType> Slice::infer(const Inputs<InputType>& in) const {
  expect(axis >= 0 && axis < std::ssize(in.x.shape) && in.x.shape[axis].is_constant(),
         "axis must be a constant dimension of x");
  expect(!range.empty() && intersect(range, {0, in.x.shape[axis].factor}) == range,
         "the range must not be empty, or reach outside the tensor");
  TensorType part(in.x.dtype, in.x.shape);
  part.shape[axis] = range.size();
  return {{part, in.x, {axis, range.begin}}};
}

void Slice::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Slice::attributes() const { return fmt::format("axis={} {}:{}", axis, range.begin, range.end); }

Reshard::Outputs<OutputType> Reshard::infer(const Inputs<InputType>& in) const {
  const int64_t heads = axis.kind == Axis::Kind::query_heads ? axis.query_heads : axis.kv_heads;
  expect(axis.kind != Axis::Kind::features && in.x.columns() == heads * axis.head_size,
         "axis must be of heads, and x's width must be their count times the head size");
  return {in_place(in.x)};
}

void Reshard::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  const Range own = shard_of(axis, p.unsharded(in.x).type.columns(), p.parallel()).range;
  p.emit(Slice::columns(own), {p.replicated(in.x)}, Sharding::along(axis));
}

}  // namespace infer_dist::op
