#include "core/passes/share_cache.h"

#include <algorithm>
#include <optional>
#include <set>

#include "core/ops/attention.h"
#include "core/ops/step.h"
#include "core/ops/step_inputs.h"

namespace infer_dist {
namespace {

// The cache group whose page table or cache rows `node` reads, if any.
std::optional<int32_t> cache_group_of(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) {
    if (const auto map = graph.match_producer<op::MapPages>(input)) return map->op.cache_group;
  }
  return std::nullopt;
}

struct SharedTensor {
  ValueId value = no_value;
  std::set<int32_t> groups;  // the cache groups that already have a layer in this tensor
};

}  // namespace

void share_cache_tensors(Graph& graph) {
  const auto users = graph.users();
  std::vector<SharedTensor> shared;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& tensor = graph.value(id);
    if (tensor.storage != Storage::state || tensor.type.rows() != symbol::pages || users[id].empty())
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
  std::vector<AttentionShape> shapes;  // the shape of each attention plan
  for (const NodeId id : graph.live_nodes()) {
    auto attention = graph.node(id).match<op::Attention>();
    if (!attention) continue;
    const int64_t plan = std::ranges::find(shapes, attention->op.shape) - shapes.begin();
    if (plan == std::ssize(shapes)) {
      shapes.push_back(attention->op.shape);
      graph.add_input(attention_plan_name(plan), blob_type());
    }
    attention->in.plan = graph.find_input(attention_plan_name(plan));
    graph.update_node(id, attention->op, attention->in);
  }
}

}  // namespace infer_dist
