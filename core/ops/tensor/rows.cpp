#include "core/ops/tensor/rows.h"

#include <array>

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

int64_t row_length(const TensorType& x) {
  expect(!x.shape.empty(), "x must have at least one axis");
  return x.shape.back().factor;
}

TensorType with_row_length(const TensorType& x, int64_t length, DType dtype) {
  return tensor_type(dtype, with_extent(extents_of(x), std::ssize(x.shape) - 1, length));
}

bool cuts_rows(const Partitioner& p, ValueId x, const Cut& cut) {
  return cut.axis + 1 == std::ssize(p.unsharded(x).type.shape);
}

template <typename Kind>
ValueId narrow_between_rows(const Kind& op, Partitioner& p, ValueId x, const Cut& cut) {
  return cuts_rows(p, x, cut) ? no_value : p.graph().apply(p.graph().scope(), op, {p.narrowed(x, cut)});
}

}  // namespace

Reduce::Outputs<OutputType> Reduce::infer(const Inputs<InputType>& in) const {
  const bool gives_index = kind >= ReduceKind::first_argmin;
  expect(row_length(in.x) > 0 || !gives_index, "an empty row has no extreme");
  return {with_row_length(in.x, 1, gives_index ? DType::int64 : in.x.dtype)};
}

ValueId Reduce::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  return narrow_between_rows(*this, p, in.x, cut);
}

std::string Reduce::attributes() const {
  constexpr std::array names = {"sum",         "mean",          "product",     "min",
                                "max",         "first_argmin",  "last_argmin", "first_argmax",
                                "last_argmax", "farthest_index"};
  return names.at(static_cast<size_t>(kind));
}

CumulativeSum::Outputs<OutputType> CumulativeSum::infer(const Inputs<InputType>& in) const {
  return {with_row_length(in.x, row_length(in.x), in.x.dtype)};
}

Softmax::Outputs<OutputType> Softmax::infer(const Inputs<InputType>& in) const {
  expect(is_float(in.x.dtype), "x must have a float dtype");
  return {with_row_length(in.x, row_length(in.x), in.x.dtype)};
}

ValueId Softmax::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  return narrow_between_rows(*this, p, in.x, cut);
}

std::string Softmax::attributes() const { return logarithm ? "log" : ""; }

Normalize::Outputs<OutputType> Normalize::infer(const Inputs<InputType>& in) const {
  expect(is_float(in.x.dtype), "x must have a float dtype");
  const int64_t length = row_length(in.x);
  for (const InputType& vector : {in.weight, in.bias}) {
    expect(!vector || (is_float(vector.dtype) && extents_of(vector) == Extents{length}),
           "the weight and the bias must be float vectors of a row's length");
  }
  expect(!in.residual || in.residual == in.x, "residual must have the dtype and shape of x");
  return {.y = in.x, .sum = keeps_sum ? OutputType(in.residual) : OutputType()};
}

ValueId Normalize::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  if (cuts_rows(p, in.x, cut) || in.residual != no_value) return no_value;
  return p.graph().apply(p.graph().scope(), *this,
                         {p.narrowed(in.x, cut), p.replicated(in.weight), p.replicated(in.bias)});
}

std::string Normalize::attributes() const {
  return fmt::format("{} epsilon={}{}", centred ? "layer" : "rms", epsilon, keeps_sum ? " keeps_sum" : "");
}

TopK::Outputs<OutputType> TopK::infer(const Inputs<InputType>& in) const {
  if (k < 0 || k > row_length(in.x))
    throw Error("k is {}, but the axis has {} elements", k, row_length(in.x));
  return {with_row_length(in.x, k, in.x.dtype), with_row_length(in.x, k, DType::int64)};
}

std::string TopK::attributes() const { return fmt::format("{} {}", k, largest ? "largest" : "smallest"); }

}  // namespace infer_dist::op
