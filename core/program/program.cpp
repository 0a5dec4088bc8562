#include "core/program/program.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/nvtx_range.h"

namespace infer_dist {
namespace {

// Row-major strides, computed from the upper bound of each dimension, so that they are the same in every
// launch.
std::vector<int64_t> planned_strides(const TensorType& type, const Sizes& bounds) {
  std::vector<int64_t> strides(type.shape.size());
  int64_t stride = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= bounds.of(type.shape[axis]);
  }
  return strides;
}

}  // namespace

Program::Program(const Graph& graph, std::vector<NodeId> order, MemoryPlan plan, Backend& backend,
                 Buffer collectives)
    : graph_(graph), order_(std::move(order)), plan_(std::move(plan)), backend_(backend) {
  arenas_.at(static_cast<size_t>(Arena::collectives)) = std::move(collectives);
  for (size_t arena = 0; arena < arena_count; ++arena) {
    if (plan_.arena_bytes.at(arena) > 0 && !arenas_.at(arena))
      arenas_.at(arena) = backend.allocate(plan_.arena_bytes.at(arena));
  }
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& value = graph.value(id);
    if (value.storage != Storage::constant || plan_.values[id].bytes == 0) continue;
    backend.write(address(plan_.values[id]), value.constant.data.get(), value.type.bytes({}));
  }
}

std::byte* Program::address(const Allocation& allocation) const {
  if (allocation.bytes == 0) return nullptr;
  return arenas_.at(static_cast<size_t>(allocation.arena)).get() + allocation.offset;
}

std::vector<WeightTarget> Program::weight_targets() const {
  std::vector<WeightTarget> targets;
  for (ValueId id = 0; id < graph_.value_count(); ++id) {
    if (graph_.value(id).storage != Storage::weight || plan_.values[id].bytes == 0) continue;
    targets.push_back({graph_.value(id).weight, address(plan_.values[id])});
  }
  return targets;
}

Operand Program::operand(ValueId id) const {
  const Value& value = graph_.value(id);
  if (value.storage == Storage::view) {
    const Operand base = operand(value.base);
    const ViewOrigin& origin = value.origin;
    const int64_t step = origin.strides || origin.start == 0 ? 1 : base.strides[origin.axis];
    const int64_t offset = origin.start * step * size_of(base.dtype);
    std::vector<int64_t> strides = origin.strides.value_or(base.strides);
    if (base.input >= 0) return {value.type, nullptr, strides, base.input, base.input_offset + offset};
    return {value.type, static_cast<std::byte*>(base.data) + offset, strides};
  }
  Operand dense{value.type, value.storage == Storage::resident ? value.address : address(plan_.values[id]),
                planned_strides(value.type, plan_.bounds)};
  if (value.storage == Storage::input)
    dense.input = static_cast<int32_t>(std::ranges::find(graph_.inputs(), id) - graph_.inputs().begin());
  return dense;
}

Binding Program::binding_of(NodeId id) const {
  const Node& node = graph_.node(id);
  Binding binding{.op = node.op, .workspace = address(plan_.workspaces[id])};
  for (const ValueId input : node.inputs) binding.inputs.push_back(operand(input));
  for (const ValueId output : node.outputs) binding.outputs.push_back(operand(output));
  return binding;
}

void Program::bind(std::span<const Sizes> buckets, const Groups& communicators) {
  // The nodes that need a kernel, cut into fusion groups and single nodes.
  std::vector<NodeId> nodes;
  std::vector<Binding> bindings;
  std::vector<size_t> ends;
  auto group = plan_.fusion_groups.begin();
  for (int64_t position = 0; position < std::ssize(order_);) {
    const bool is_grouped = group != plan_.fusion_groups.end() && group->begin == position;
    for (const int64_t end = is_grouped ? group++->end : position + 1; position < end; ++position) {
      if (graph_.node(order_[position]).op.is_view()) continue;
      nodes.push_back(order_[position]);
      bindings.push_back(binding_of(order_[position]));
    }
    ends.push_back(nodes.size());
  }

  sections_.assign(graph_.sections().size(), {});
  size_t first = 0;
  for (const size_t end : ends) {
    if (end > first) {
      bind_group(std::span(nodes).subspan(first, end - first),
                 std::span(bindings).subspan(first, end - first),
                 {buckets, &communicators, std::span(bindings).subspan(end)});
    }
    first = end;
  }
}

void Program::bind_group(std::span<const NodeId> nodes, std::span<const Binding> bindings,
                         const BindContext& context) {
  const Node& first = graph_.node(nodes.front());
  std::vector<BoundKernel> kernels;
  try {
    if (graph_.node(nodes.back()).section != first.section)
      throw Error("its fusion group spans two sections");
    kernels = backend_.bind(bindings, context);
  } catch (const InputError&) {
    throw;  // its message is for the user, to whom a node's name means nothing
  } catch (const Error& error) {
    throw Error("node {}: {}", first.name, error.what());
  }
  for (BoundKernel& kernel : kernels) {
    const std::span own = nodes.subspan(kernel.nodes.begin, kernel.nodes.size());
    const char* name = own.size() == 1 ? graph_.node(own[0]).op.name() : "fused";
    sections_[first.section].push_back({std::move(kernel), {own.begin(), own.end()}, name});
  }
}

void Program::run(std::string_view section, const Launch& launch, const Observer& observer) const {
  const auto found = std::ranges::find(graph_.sections(), section);
  if (found == graph_.sections().end()) throw Error("the graph has no section {}", section);
  if (launch.inputs.size() != graph_.inputs().size())
    throw Error("the graph takes {} inputs, not {}", graph_.inputs().size(), launch.inputs.size());
  for (const Entry& entry : sections_.at(found - graph_.sections().begin())) {
    if (!entry.bound.runs(launch)) continue;
    {
      const NvtxRange range(entry.name);
      entry.bound.kernel(launch);
    }
    if (observer) observer(entry.nodes);
  }
}

}  // namespace infer_dist
