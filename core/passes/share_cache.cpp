#include "core/passes/share_cache.h"

#include <algorithm>
#include <optional>
#include <set>

namespace infer_dist {
namespace {

// The cache group whose page table or cache rows `node` reads, if any.
std::optional<int32_t> cache_group_of(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) {
    const NodeId producer = graph.value(input).producer;
    if (producer == no_id) continue;
    if (const auto* map = std::get_if<op::MapPages>(&graph.node(producer).op)) return map->cache_group;
  }
  return std::nullopt;
}

struct SharedTensor {
  ValueId value = no_id;
  std::set<int32_t> groups;  // that have a layer in it
};

}  // namespace

void share_cache_tensors(Graph& graph) {
  const auto users = graph.users();
  std::vector<SharedTensor> shared;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& tensor = graph.value(id);
    if (tensor.storage != Storage::state || tensor.type.rows.extent != Extent::pages || users[id].empty())
      continue;
    const int32_t group = cache_group_of(graph, graph.node(users[id].front())).value();
    const auto vacant = std::ranges::find_if(shared, [&](const SharedTensor& other) {
      return graph.value(other.value).type == tensor.type && !other.groups.contains(group);
    });
    if (vacant == shared.end()) {
      shared.push_back({id, {group}});
    } else {
      vacant->groups.insert(group);
      graph.replace_uses(id, vacant->value);
    }
  }
}

void share_attention_plans(Graph& graph) {
  std::vector<AttentionShape> shapes;  // by plan
  for (const NodeId id : graph.live_nodes()) {
    const auto* attention = std::get_if<op::Attention>(&graph.node(id).op);
    if (attention == nullptr) continue;
    op::Attention planned = *attention;
    planned.plan = static_cast<int32_t>(std::ranges::find(shapes, planned.shape) - shapes.begin());
    if (planned.plan == std::ssize(shapes)) shapes.push_back(planned.shape);
    graph.replace_op(id, planned);
  }
}

}  // namespace infer_dist
