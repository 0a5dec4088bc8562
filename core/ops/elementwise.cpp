#include "core/ops/elementwise.h"

#include <array>

#include "core/passes/partition.h"

namespace infer_dist {

const char* name_of(ActivationFunction function) {
  constexpr std::array names = {"silu", "gelu", "gelu_tanh", "relu"};
  return names.at(static_cast<size_t>(function));
}

namespace op {
namespace {

OneOutput<OutputType> infer_unary(const TensorType& x) {
  expect(is_float(x.dtype), "x must have a float dtype");
  return {matrix_type(x.dtype, x.rows(), x.columns())};
}

OneOutput<OutputType> infer_binary(const TensorType& a, const TensorType& b) {
  expect(a == b && is_float(a.dtype), "the operands must be float matrices of the same dtype and shape");
  return infer_unary(a);
}

}  // namespace

Add::Outputs<OutputType> Add::infer(const Inputs<InputType>& in) const { return infer_binary(in.a, in.b); }

// Two partial sums can be added before their all-reduce, so parallel attention and MLP branches need only one
// all-reduce. This is not done under --reproducible (`p.gathers()`). There, partial values are reduced as
// integers (AllReduce::disjoint), which is correct only if each row is nonzero on a single rank. The sum of
// two such values may not be.
void Add::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  const bool are_partial = p.sharding(in.a) == Sharding::partial() && p.sharding(in.b) == Sharding::partial();
  if (!are_partial || p.gathers() || p.graph().type(p.local(in.a)) != p.graph().type(p.local(in.b)))
    return p.keep_sharding({in.a, in.b});
  p.emit(*this, {p.local(in.a), p.local(in.b)}, Sharding::partial());
}

Multiply::Outputs<OutputType> Multiply::infer(const Inputs<InputType>& in) const {
  return infer_binary(in.a, in.b);
}

void Multiply::partition(Partitioner& p, const Inputs<ValueId>& in) const { p.keep_sharding({in.a, in.b}); }

Scale::Outputs<OutputType> Scale::infer(const Inputs<InputType>& in) const { return infer_unary(in.x); }

void Scale::partition(Partitioner& p, const Inputs<ValueId>& in) const { p.keep_sharding({in.x}); }

std::string Scale::attributes() const { return fmt::format("factor={}", factor); }

SoftCap::Outputs<OutputType> SoftCap::infer(const Inputs<InputType>& in) const { return infer_unary(in.x); }

void SoftCap::partition(Partitioner& p, const Inputs<ValueId>& in) const { p.keep_sharding({in.x}); }

std::string SoftCap::attributes() const { return fmt::format("cap={}", cap); }

Activation::Outputs<OutputType> Activation::infer(const Inputs<InputType>& in) const {
  return in.up ? infer_binary(in.x, in.up) : infer_unary(in.x);
}

void Activation::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  p.keep_sharding({in.x, in.up});
}

std::string Activation::attributes() const { return name_of(function); }

std::string Activation::label(const Inputs<InputType>& in) const { return in.up ? "gated_activation" : name; }

}  // namespace op
}  // namespace infer_dist
