#include "core/passes/chain.h"

#include <algorithm>

namespace infer_dist {
namespace {

template <typename... Kinds>
bool is_one_of(const Node& node) {
  return (std::holds_alternative<Kinds>(node.op) || ...);
}

// Whether no node but `reader` reads `value` or a view of it.
bool read_only_by(const Graph& graph, const std::vector<std::vector<NodeId>>& users, ValueId value,
                  NodeId reader) {
  return value != graph.result() && std::ranges::all_of(users[value], [&](NodeId id) {
           const Node& user = graph.node(id);
           return is_one_of<op::Columns>(user) ? read_only_by(graph, users, user.outputs[0], reader)
                                               : id == reader;
         });
}

}  // namespace

std::vector<Range> find_chains(const Graph& graph, std::span<const NodeId> order) {
  const auto users = graph.users();
  const auto node_at = [&](int64_t position) -> const Node& { return graph.node(order[position]); };
  std::vector<Range> chains;
  for (int64_t position = 0; position < std::ssize(order); ++position) {
    const Node& linear = node_at(position);
    if (!is_one_of<op::Linear>(linear)) continue;
    Range chain{position, position + 1};
    if (position > 0) {
      const Node& norm = node_at(position - 1);
      if (is_one_of<op::Norm, op::AddNorm>(norm) && linear.inputs[0] == norm.outputs.back() &&
          read_only_by(graph, users, norm.outputs.back(), order[position])) {
        --chain.begin;
      }
    }
    int64_t next = position + 1;
    while (next < std::ssize(order) && is_one_of<op::Columns>(node_at(next))) ++next;
    if (next < std::ssize(order) &&
        is_one_of<op::Activation, op::GatedActivation, op::RotaryAppend>(node_at(next)) &&
        read_only_by(graph, users, linear.outputs[0], order[next])) {
      chain.end = next + 1;
    }
    if (chain.size() > 1) chains.push_back(chain);
  }
  return chains;
}

}  // namespace infer_dist
