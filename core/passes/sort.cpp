#include "core/passes/sort.h"

#include <algorithm>
#include <queue>

#include "core/base/error.h"

namespace infer_dist {
namespace {

// `waiting` counts, for each node, the inputs whose producers the topological sort could not order. Every
// node with a nonzero count reads from another such node, so following those inputs must lead into a cycle.
std::string describe_cycle(const Graph& graph, const std::vector<int>& waiting) {
  std::vector<NodeId> path;
  auto id = static_cast<NodeId>(std::ranges::find_if(waiting, [](int count) { return count > 0; }) -
                                waiting.begin());
  while (std::ranges::find(path, id) == path.end()) {
    path.push_back(id);
    for (const ValueId input : graph.node(path.back()).inputs) {
      const NodeId producer = graph.value(input).producer;
      if (producer != no_node && waiting[producer] > 0) id = producer;
    }
  }
  std::string text = graph.node(id).name;
  for (; path.back() != id; path.pop_back()) text += " -> " + graph.node(path.back()).name;
  return text + " -> " + graph.node(id).name;
}

}  // namespace

std::vector<NodeId> sort_nodes(const Graph& graph) {
  const std::vector<NodeId> live = graph.live_nodes();
  const auto users = graph.users();
  std::vector<int> waiting(graph.node_count());
  using Priority = std::pair<int32_t, NodeId>;  // section and id
  std::priority_queue<Priority, std::vector<Priority>, std::greater<>> ready;
  for (const NodeId id : live) {
    const Node& node = graph.node(id);
    for (const ValueId input : node.inputs) {
      const NodeId producer = graph.value(input).producer;
      if (producer == no_node) continue;
      if (graph.node(producer).section > node.section)
        throw Error("node {} reads {}, which is in a later section", node.name, graph.node(producer).name);
      ++waiting[id];
    }
    if (waiting[id] == 0) ready.emplace(node.section, id);
  }

  std::vector<NodeId> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const ValueId output : graph.node(order.back()).outputs) {
      for (const NodeId user : users[output]) {
        if (--waiting[user] == 0) ready.emplace(graph.node(user).section, user);
      }
    }
  }
  if (order.size() != live.size()) throw Error("the graph has a cycle: {}", describe_cycle(graph, waiting));
  return order;
}

}  // namespace infer_dist
