#include "core/ops/tensor/indexing.h"

#include <algorithm>
#include <functional>

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

// The shape with zero along the axis, for comparing the other axes.
Extents other_axes(const TensorType& type, int32_t axis) {
  expect(axis >= 0 && axis < std::ssize(type.shape), "every operand must have the axis");
  return with_extent(extents_of(type), axis, 0);
}

}  // namespace

Concat::Outputs<OutputType> Concat::infer(const Inputs<InputType>& in) const {
  Extents shape = other_axes(in.a, axis);
  for (const InputType& input : list_operands<InputType>(in)) {
    if (!input) continue;
    expect(input.dtype == in.a.dtype && other_axes(input, axis) == other_axes(in.a, axis),
           "the inputs must have one dtype, and may differ only along the axis");
    shape[axis] += input.shape[axis].factor;
  }
  return {tensor_type(in.a.dtype, shape)};
}

ValueId Concat::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  if (cut.axis == axis) return no_value;
  std::vector<ValueId> inputs = list_operands<ValueId>(in);
  for (ValueId& input : inputs) input = p.narrowed(input, cut);
  return p.graph().add_node(p.graph().scope(), *this, inputs)[0];
}

std::string Concat::attributes() const { return fmt::format("axis={}", axis); }

Gather::Outputs<OutputType> Gather::infer(const Inputs<InputType>& in) const {
  expect(is_integer(in.indices.dtype), "the indices must be integers");
  expect(other_axes(in.x, axis) == other_axes(in.indices, axis),
         "x and the indices may differ only along the axis");
  return {TensorType(in.x.dtype, in.indices.shape)};
}

std::string Gather::attributes() const { return fmt::format("axis={}", axis); }

Scatter::Outputs<OutputType> Scatter::infer(const Inputs<InputType>& in) const {
  expect(is_integer(in.indices.dtype), "the indices must be integers");
  expect(in.updates == TensorType(in.x.dtype, in.indices.shape),
         "the updates must have the dtype of x and the shape of the indices");
  expect(std::ranges::equal(other_axes(in.indices, axis), other_axes(in.x, axis), std::less_equal<>()),
         "the indices must be no longer than x along the other axes");
  return {in_place ? infer_dist::in_place(in.x) : OutputType(in.x)};
}

ValueId Scatter::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  if (cut.axis == axis ||
      p.unsharded(in.x).type.shape[cut.axis] != p.unsharded(in.indices).type.shape[cut.axis])
    return no_value;
  return p.graph().apply(p.graph().scope(), *this,
                         {p.narrowed(in.x, cut), p.narrowed(in.indices, cut), p.narrowed(in.updates, cut)});
}

std::string Scatter::attributes() const {
  return fmt::format("axis={} {}{}", axis, combine == Opcode::load ? "replace" : name_of(combine),
                     in_place ? " in place" : "");
}

}  // namespace infer_dist::op
