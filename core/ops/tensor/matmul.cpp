#include "core/ops/tensor/matmul.h"

#include <algorithm>
#include <array>

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

MatMul::Outputs<OutputType> MatMul::infer(const Inputs<InputType>& in) const {
  const Extents a = extents_of(in.a);
  const Extents b = extents_of(in.b);
  expect(is_float(in.a.dtype) && in.a.dtype == in.b.dtype, "a and b must have one float dtype");
  expect(a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2],
         "a must be [..., M, K] and b [..., K, N]");
  expect(b.size() == 2 || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2),
         "b must be a matrix, or have the leading axes of a");
  expect(!in.bias || in.bias == tensor_type(in.a.dtype, Extents{b.back()}),
         "the bias must be [N], in the dtype of a");
  return {tensor_type(in.a.dtype, with_extent(a, std::ssize(a) - 1, b.back()))};
}

void MatMul::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (role != Role::row_parallel) return p.replicate();
  if (in.bias != no_value || activation) p.refuse("its epilogue must be added after partitioning");
  const Extents a = extents_of(p.unsharded(in.a).type);
  const Range units = even_part(ceil_div(a.back(), unit), p.parallel().size, p.parallel().rank);
  const Range own{units.begin * unit, std::min(units.end * unit, a.back())};
  const ValueId columns = p.narrowed(in.a, {static_cast<int32_t>(a.size() - 1), own});
  p.emit(MatMul{}, {columns, p.narrowed(in.b, {0, own})}, Sharding::partial());
}

ValueId MatMul::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  const auto axes = std::ssize(p.unsharded(in.a).type.shape);
  const bool is_batched = p.unsharded(in.b).type.shape.size() > 2;
  const std::string& scope = p.graph().scope();
  if (is_batched && cut.axis < axes - 2)
    return p.graph().apply(scope, *this,
                           {p.narrowed(in.a, cut), p.narrowed(in.b, cut), p.replicated(in.bias)});
  if (role != Role::column_parallel || cut.axis != axes - 1) return no_value;
  return p.graph().apply(
      scope, MatMul{.activation = activation},
      {p.replicated(in.a), p.narrowed(in.b, {1, cut.range}), p.narrowed(in.bias, {0, cut.range})});
}

std::string MatMul::attributes() const {
  constexpr std::array roles = {"replicated", "column_parallel", "row_parallel"};
  std::string text = activation ? name_of(*activation) : "";
  if (has_weights) text += " weights";
  if (role != Role::replicated) text += fmt::format(" {} unit={}", roles.at(static_cast<size_t>(role)), unit);
  return text;
}

std::string MatMul::label(const Inputs<InputType>& in) const {
  return fmt::format("{} {}{}{}", name, describe_extents(extents_of(in.b)), activation ? " " : "",
                     activation ? name_of(*activation) : "");
}

}  // namespace infer_dist::op
