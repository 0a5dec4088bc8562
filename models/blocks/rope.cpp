#include "models/blocks/rope.h"

#include "models/blocks/builder.h"

namespace infer_dist {
namespace {

// The plain op, which fuses with the KV append, rotates whole heads by one set of frequencies. Anything else
// goes through a table of cosines and sines, computed once a step.
bool needs_table(const Rope& rope) {
  return !rope.long_frequencies.empty() || 2 * std::ssize(rope.frequencies) < rope.head_size;
}

ValueId add_angles(DecoderBuilder& builder, const Rope& rope) {
  Graph& graph = builder.graph();
  const ValueId frequencies = graph.add_constant(builder.scoped("frequencies"), rope.frequencies);
  if (!needs_table(rope)) return frequencies;
  std::vector<ValueId> inputs = {builder.positions(), frequencies};
  if (!rope.long_frequencies.empty())
    inputs.push_back(graph.add_constant(builder.scoped("long_frequencies"), rope.long_frequencies));
  return builder.apply("rope_table", op::RotaryTable{rope.magnitude}, std::move(inputs));
}

}  // namespace

ValueId Rope::apply(DecoderBuilder& builder, const std::string& name, ValueId x) const {
  ValueId& angles = builder.angles_of(*this);
  if (angles == no_id) angles = add_angles(builder, *this);
  if (needs_table(*this)) return builder.apply(name, op::RotateByTable{head_size}, {x, angles});
  return builder.apply(name, op::Rotary{head_size}, {x, builder.positions(), angles});
}

float Rope::deferred_magnitude() const { return needs_table(*this) ? 1 : magnitude; }

}  // namespace infer_dist
