#include "core/program.h"

#include "core/error.h"
#include "core/nvtx_range.h"

namespace infer_dist {
namespace {

Kernel bind_call(const op::AllReduce&, const Binding& binding, Communicator* group) {
  return [group, in = binding.inputs[0], out = binding.outputs[0]](const Launch& launch) {
    group->all_reduce(in.data, out.data, launch.rows(in) * in.columns, in.dtype, Reduction::sum);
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

// Zero if a part of sampling begins with the node, and one if it begins after it.
std::optional<int64_t> sampling_bound(const Node& node) {
  const bool only_part = std::holds_alternative<op::Sample>(node.op) && node.inputs.size() == 3;
  if (only_part || std::holds_alternative<op::ProposeTokens>(node.op)) return 0;
  if (std::holds_alternative<op::ChooseTokens>(node.op) ||
      std::holds_alternative<op::ChooseInNucleus>(node.op))
    return 1;
  return std::nullopt;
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
    if (std::holds_alternative<op::Linear>(node.op)) weights.push_back(operand(node.inputs[1]));
  }
  return weights;
}

void Program::bind(std::span<const Bucket> buckets, const Groups& groups) {
  kernels_.clear();
  sampling_bounds_.clear();
  const auto bind_nodes = [&](Range positions, bool is_chain) {
    std::vector<Binding> bindings;
    std::vector<Kernel> parts;
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      const NodeId id = order_[position];
      const Node& node = graph_.node(id);
      if (std::holds_alternative<op::Columns>(node.op)) continue;
      if (const auto offset = sampling_bound(node))
        sampling_bounds_.push_back(std::ssize(kernels_) + std::ssize(parts) + *offset);
      Binding& binding = bindings.emplace_back(
          Binding{.op = node.op, .workspace = address(plan_.workspaces[id]), .buckets = buckets});
      for (const ValueId input : node.inputs) binding.inputs.push_back(operand(input));
      for (const ValueId output : node.outputs) binding.outputs.push_back(operand(output));
      if (std::holds_alternative<op::Linear>(node.op)) binding.later_weights = weights_after(position);
      Kernel part = is_collective(node.op) ? bind_collective(node, binding, groups) : backend_.bind(binding);
      parts.push_back(make_visible(std::move(part), {position, position + 1}, name_of(node.op)));
    }
    if (Kernel whole = is_chain ? backend_.bind_chain(bindings, parts) : Kernel())
      parts = {make_visible(std::move(whole), positions, "chain")};
    kernels_.insert(kernels_.end(), parts.begin(), parts.end());
  };
  int64_t position = 0;
  for (const Range& chain : plan_.chains) {
    bind_nodes({position, chain.begin}, false);
    bind_nodes(chain, true);
    position = chain.end;
  }
  bind_nodes({position, std::ssize(order_)}, false);
  sampling_bounds_.resize(exchange_count + 1, std::ssize(kernels_));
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
    if (!std::holds_alternative<op::Columns>(graph_.node(id).op)) nodes.push_back(id);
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

void Program::run_kernels(Range kernels, const Launch& launch) const {
  for (int64_t index = kernels.begin; index < kernels.end; ++index) kernels_[index](launch);
}

void Program::run(const Launch& launch) const { run_kernels({0, sampling_bounds_.at(1)}, launch); }

void Program::run_sampling(Exchange exchange, const Launch& launch) const {
  const auto part = static_cast<size_t>(exchange);
  run_kernels({sampling_bounds_.at(part), sampling_bounds_.at(part + 1)}, launch);
}

}  // namespace infer_dist
