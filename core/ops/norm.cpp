#include "core/ops/norm.h"

#include "core/passes/partition.h"

namespace infer_dist::op {

Norm::Outputs<OutputType> Norm::infer(const Inputs<InputType>& in) const {
  const int64_t width = group_size > 0 ? group_size : in.x.columns();
  expect(width > 0 && in.x.columns() % width == 0, "x's width must divide into whole groups");
  expect_vector(in.weight, in.x.dtype, width);
  if (in.bias) expect_vector(in.bias, in.x.dtype, width);
  expect(is_plain() || !(centred || in.bias), "only an RMSNorm without a bias takes groups or an offset");
  expect(!in.residual || in.residual == in.x, "residual must have the dtype and shape of x");
  return {.y = in.x, .sum = in.residual};
}

// A norm can run on a shard only if its groups are heads, since sharding never splits a head.
void Norm::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (group_size == 0 || p.sharding(in.x).axis.head_size != group_size) return p.replicate();
  p.keep_sharding({in.x, in.residual});
}

std::string Norm::attributes() const {
  std::string text = fmt::format("{} epsilon={}", centred ? "layer" : "rms", epsilon);
  if (weight_offset != 0) text += fmt::format(" weight_offset={}", weight_offset);
  if (group_size > 0) text += fmt::format(" group_size={}", group_size);
  return text;
}

std::string Norm::label(const Inputs<InputType>& in) const { return in.residual ? "add_norm" : name; }

}  // namespace infer_dist::op
