#include "engine/profile/step_cost.h"

#include <algorithm>

#include "core/ops/step_inputs.h"
#include "engine/plan/buckets.h"

namespace infer_dist::engine {
namespace {

std::vector<Range> computed_positions(const Step& step) {
  std::vector<Range> positions;
  positions.reserve(step.sequences.size());
  for (const StepSequence& sequence : step.sequences)
    positions.push_back({sequence.start, sequence.start + sequence.token_count});
  return positions;
}

Storage storage_of(const Graph& graph, ValueId id) { return graph.value(graph.owner(id)).storage; }

// The default bytes of each input, for Op::cost. An input counts whole, except for state such as the KV
// cache: an op touches only part of that, and its `count_bytes` says how much.
std::vector<int64_t> whole_input_bytes(const Graph& graph, const Node& node, const Sizes& sizes) {
  std::vector<int64_t> bytes;
  bytes.reserve(node.inputs.size());
  for (const ValueId input : node.inputs)
    bytes.push_back(storage_of(graph, input) == Storage::state ? 0 : graph.type(input).bytes(sizes));
  return bytes;
}

// Whether `nodes` read the value or a view of it, and no other node does.
bool stays_within(const Graph& graph, ValueId value, std::span<const NodeId> nodes) {
  bool is_read = false;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    const auto is_value = [&](ValueId input) { return graph.owner(input) == value; };
    if (node.op.is_view() || std::ranges::none_of(node.inputs, is_value)) continue;
    if (std::ranges::count(nodes, id) == 0) return false;
    is_read = true;
  }
  return is_read;
}

// Whether the input is a weight, or state that the node reads without updating it.
bool is_in_read_floor(const Graph& graph, const Node& node, ValueId input) {
  const auto updates_it = [&](ValueId output) { return graph.value(output).base == input; };
  return storage_of(graph, input) == Storage::weight ||
         (storage_of(graph, input) == Storage::state && std::ranges::none_of(node.outputs, updates_it));
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  bytes += other.bytes;
  flops += other.flops;
  return *this;
}

Cost cost_of(const Graph& graph, std::span<const NodeId> nodes, const Step& step) {
  const std::vector<Range> positions = computed_positions(step);
  const Workload work{sizes_of(BucketSet::exact(step)), positions};
  Cost cost;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const OpCost own =
        node.op.cost(graph.types_of(node.inputs), work, whole_input_bytes(graph, node, work.sizes));
    cost.flops += own.flops;
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const NodeId producer = graph.value(graph.owner(node.inputs[position])).producer;
      if (std::ranges::count(nodes, producer) == 0) cost.bytes += own.input_bytes[position];
    }
    for (const ValueId output : node.outputs) {
      if (storage_of(graph, output) == Storage::activation && !stays_within(graph, output, nodes))
        cost.bytes += graph.type(output).bytes(work.sizes);
    }
  }
  return cost;
}

ReadFloor::ReadFloor(const Graph& graph) {
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    // Only weights and state are counted, and their sizes do not depend on the step.
    EqualNodes own{node.op, graph.types_of(node.inputs), whole_input_bytes(graph, node, {})};
    for (const ValueId input : node.inputs) own.counts.push_back(is_in_read_floor(graph, node, input));
    if (std::ranges::count(own.counts, true) == 0) continue;
    auto kind = std::ranges::find_if(kinds_, [&](const EqualNodes& known) {
      return known.op.kind() == own.op.kind() && known.inputs == own.inputs && known.counts == own.counts &&
             known.op.attributes() == own.op.attributes();
    });
    if (kind == kinds_.end()) kind = kinds_.insert(kind, std::move(own));
    ++kind->nodes;
  }
}

int64_t ReadFloor::bytes(const Step& step) const {
  const std::vector<Range> positions = computed_positions(step);
  const Workload work{sizes_of(BucketSet::exact(step)), positions};
  int64_t total = 0;
  for (const EqualNodes& kind : kinds_) {
    const OpCost cost = kind.op.cost(kind.inputs, work, kind.whole_bytes);
    for (size_t position = 0; position < kind.inputs.size(); ++position)
      total += kind.counts[position] ? kind.nodes * cost.input_bytes[position] : 0;
  }
  return total;
}

}  // namespace infer_dist::engine
