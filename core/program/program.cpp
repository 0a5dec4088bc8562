#include "core/program/program.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/nvtx_range.h"

namespace infer_dist {
namespace {

Kernel bind_call(const op::AllReduce& reduce, const Binding& binding, Communicator* group) {
  const Operand in = binding.inputs[0];
  const DType dtype = reduce.disjoint ? DType::int32 : in.dtype;
  const int64_t width = in.columns * size_of(in.dtype) / size_of(dtype);
  return [=, out = binding.outputs[0]](const Launch& launch) {
    group->all_reduce(in.data, out.data, launch.rows(in) * width, dtype, Reduction::sum);
  };
}

Kernel bind_call(const op::AllGather&, const Binding& binding, Communicator* group) {
  return [group, in = binding.inputs[0], out = binding.outputs[0]](const Launch& launch) {
    group->all_gather(in.data, out.data, launch.rows(in) * in.columns, in.dtype);
  };
}

Kernel bind_call(const op::Send& send, const Binding& binding, Communicator* group) {
  return [group, in = binding.inputs[0], to = send.peer](const Launch& launch) {
    group->send(in.data, launch.rows(in) * in.columns, in.dtype, to);
  };
}

Kernel bind_call(const op::Receive& receive, const Binding& binding, Communicator* group) {
  return [group, out = binding.outputs[0], from = receive.peer](const Launch& launch) {
    group->receive(out.data, launch.rows(out) * out.columns, out.dtype, from);
  };
}

Communicator* group_of(const Node& node, const std::string& name, const Groups& groups) {
  const auto found = groups.find(name);
  if (found == groups.end()) throw Error("node {}: there is no group \"{}\"", node.name, name);
  const auto* gather = std::get_if<op::AllGather>(&node.op);
  if (gather != nullptr && gather->ranks != found->second->size()) {
    throw Error("node {} gathers from {} ranks, but group \"{}\" has {}", node.name, gather->ranks, name,
                found->second->size());
  }
  return found->second;
}

Kernel bind_collective(const Node& node, const Binding& binding, const Groups& groups) {
  for (const Operand& in : binding.inputs) {
    if (in.stride != in.columns) throw Error("node {}: a collective cannot read a strided view", node.name);
  }
  return std::visit(
      [&](const auto& kind) -> Kernel {
        if constexpr (requires { bind_call(kind, binding, nullptr); }) {
          return bind_call(kind, binding, group_of(node, kind.group, groups));
        } else {
          throw Error("node {} is no collective", node.name);
        }
      },
      node.op);
}

// The part of the node that follows `before`.
ProgramPart part_after(const Op& before, ProgramPart part) {
  if (std::holds_alternative<op::ProcessLogits>(before)) return ProgramPart::proposals;
  if (std::holds_alternative<op::ChooseTokens>(before)) return ProgramPart::tallies;
  if (std::holds_alternative<op::ChooseInNucleus>(before)) return ProgramPart::logits;
  return std::holds_alternative<op::Sample>(before) ? ProgramPart::rescoring : part;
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
    backend.write(address(plan_.values[id]), value.constant.data(),
                  std::ssize(value.constant) * size_of(DType::float32));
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
  const MatrixType& type = value.type;
  if (value.storage != Storage::view) {
    const int64_t held_rows =
        plan_.values[id].bytes / std::max<int64_t>(type.columns * size_of(type.dtype), 1);
    return {address(plan_.values[id]), type.dtype, type.rows, type.columns, type.columns, held_rows};
  }
  const Operand base = operand(value.base);
  return {base.as<std::byte>() + value.first_column * size_of(type.dtype),
          type.dtype,
          type.rows,
          type.columns,
          base.stride,
          base.held_rows};
}

std::vector<Operand> Program::weights_after(int64_t position) const {
  constexpr size_t most = 2;
  std::vector<Operand> weights;
  while (++position < std::ssize(order_) && weights.size() < most) {
    const Node& node = graph_.node(order_[position]);
    if (is_dense_product(node.op)) weights.push_back(operand(node.inputs[1]));
  }
  return weights;
}

void Program::bind(std::span<const Bucket> buckets, const Groups& groups) {
  kernels_ = {};
  ProgramPart part = ProgramPart::forward;
  const auto bind_nodes = [&](Range positions, bool is_chain) {
    std::vector<Binding> bindings;
    std::vector<Kernel> kernels;
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      const NodeId id = order_[position];
      const Node& node = graph_.node(id);
      if (std::holds_alternative<op::Columns>(node.op)) continue;
      Binding& binding = bindings.emplace_back(
          Binding{.op = node.op, .workspace = address(plan_.workspaces[id]), .buckets = buckets});
      for (const ValueId input : node.inputs) binding.inputs.push_back(operand(input));
      for (const ValueId output : node.outputs) binding.outputs.push_back(operand(output));
      if (is_dense_product(node.op)) binding.later_weights = weights_after(position);
      Kernel kernel =
          is_collective(node.op) ? bind_collective(node, binding, groups) : backend_.bind(binding);
      kernels.push_back(make_visible(std::move(kernel), {position, position + 1}, name_of(node.op)));
    }
    if (Kernel whole = is_chain ? backend_.bind_chain(bindings, kernels) : Kernel())
      kernels = {make_visible(std::move(whole), positions, "chain")};
    std::ranges::move(kernels, std::back_inserter(kernels_.at(static_cast<size_t>(part))));
  };
  auto chain = plan_.chains.begin();
  for (int64_t position = 0; position < std::ssize(order_);) {
    const Op& op = graph_.node(order_[position]).op;
    if (std::holds_alternative<op::ProcessLogits>(op)) part = ProgramPart::logits_processing;
    const bool is_chain = chain != plan_.chains.end() && chain->begin == position;
    const Range positions = is_chain ? *chain++ : Range{position, position + 1};
    bind_nodes(positions, is_chain);
    position = positions.end;
    part = part_after(op, part);
  }
}

Kernel Program::make_visible(Kernel kernel, Range positions, const char* name) {
  return [this, inner = std::move(kernel), positions, name](const Launch& launch) {
    const NvtxRange range(name);
    report_until(positions.begin);  // what a chain's own kernel has done before this part
    inner(launch);
    report_until(positions.end);
  };
}

void Program::report_until(int64_t position) {
  if (observer_ == nullptr) return;
  std::vector<NodeId> nodes;
  for (; reported_ < position; ++reported_) {
    const NodeId id = order_[reported_];
    const Op& op = graph_.node(id).op;
    if (!std::holds_alternative<op::Columns>(op) && !std::holds_alternative<op::ProcessLogits>(op))
      nodes.push_back(id);
  }
  if (!nodes.empty()) (*observer_)(nodes);
}

void Program::run_observed(const Launch& launch, const Observer& observer) {
  observer_ = &observer;
  reported_ = 0;
  try {
    run(launch);
  } catch (...) {
    observer_ = nullptr;
    throw;
  }
  observer_ = nullptr;
}

void Program::run(const Launch& launch) const {
  run_part(ProgramPart::forward, launch);
  run_part(ProgramPart::proposals, launch);
}

void Program::run_part(ProgramPart part, const Launch& launch) const {
  for (const Kernel& kernel : kernels_.at(static_cast<size_t>(part))) kernel(launch);
}

}  // namespace infer_dist
