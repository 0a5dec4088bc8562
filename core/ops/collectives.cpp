#include "core/ops/collectives.h"

#include <array>

#include "core/passes/partition.h"

namespace infer_dist::op {

AllReduce::Outputs<OutputType> AllReduce::infer(const Inputs<InputType>& in) const {
  expect(static_cast<bool>(in.x), "x must be given");
  expect(!disjoint || in.x.columns() * size_of(in.x.dtype) % size_of(DType::int32) == 0,
         "with disjoint, the bytes in a row of x must be a multiple of 4");
  return {in.x};
}

void AllReduce::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string AllReduce::attributes() const {
  constexpr std::array reductions = {"", " product", " min", " max", " mean"};
  return fmt::format("group={}{}{}", group, disjoint ? " disjoint" : "",
                     reductions.at(static_cast<size_t>(reduction)));
}

AllGather::Outputs<OutputType> AllGather::infer(const Inputs<InputType>& in) const {
  expect(!in.x.shape.empty(), "x must have at least one dimension");
  TensorType stacked(in.x.dtype, in.x.shape);
  stacked.shape[0].factor *= ranks;
  return {stacked};
}

void AllGather::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string AllGather::attributes() const { return "group=" + group; }

Broadcast::Outputs<OutputType> Broadcast::infer(const Inputs<InputType>& in) const {
  return {in.x ? in_place(in.x) : OutputType(type)};
}

void Broadcast::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Broadcast::attributes() const { return fmt::format("group={} root={}", group, root); }

Send::Outputs<OutputType> Send::infer(const Inputs<InputType>& in) const {
  expect(static_cast<bool>(in.x), "x must be given");
  return {in_place(in.x)};
}

// Every tensor-parallel rank sends the whole of x to the rank with the same tensor-parallel index in the next
// stage.
void Send::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Send::attributes() const { return fmt::format("group={} to={}", group, peer); }

Receive::Outputs<OutputType> Receive::infer(const Inputs<InputType>&) const { return {type}; }

void Receive::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Receive::attributes() const { return fmt::format("group={} from={}", group, peer); }

}  // namespace infer_dist::op
