#include "core/passes/sort.h"

#include <algorithm>
#include <queue>

#include "core/base/error.h"

namespace infer_dist {
namespace {

// Every node that still waits has an input from another such node, so walking back must come round.
std::string describe_cycle(const Graph& graph, const std::vector<int>& waiting) {
  std::vector<NodeId> path;
  auto id = static_cast<NodeId>(std::ranges::find_if(waiting, [](int count) { return count > 0; }) -
                                waiting.begin());
  while (std::ranges::find(path, id) == path.end()) {
    path.push_back(id);
    for (const ValueId input : graph.node(path.back()).inputs) {
      const NodeId producer = graph.value(input).producer;
      if (producer != no_id && waiting[producer] > 0) id = producer;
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
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (const NodeId id : live) {
    for (const ValueId input : graph.node(id).inputs)
      waiting[id] += graph.value(input).producer != no_id ? 1 : 0;
    if (waiting[id] == 0) ready.push(id);
  }

  std::vector<NodeId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const ValueId output : graph.node(order.back()).outputs) {
      for (const NodeId user : users[output]) {
        if (--waiting[user] == 0) ready.push(user);
      }
    }
  }
  if (order.size() != live.size()) throw Error("the graph has a cycle: {}", describe_cycle(graph, waiting));
  return order;
}

}  // namespace infer_dist
