#include "engine/graph/resident_constants.h"

#include <algorithm>

#include "core/passes/tensor/fold_constants.h"
#include "core/passes/tensor/simplify.h"

namespace infer_dist::engine {

std::shared_ptr<const ResidentConstants::Constant> ResidentConstants::place(const Graph& graph, ValueId id) {
  const std::vector<ValueId> ancestors = ancestors_of(graph, id);
  const auto made = std::make_shared<Constant>();
  std::string key;
  for (const ValueId ancestor : ancestors) {
    const Value& value = graph.value(ancestor);
    if (value.producer == no_node) {
      key += constant_key(made->sources.emplace_back(value.constant)) + "\n";
      continue;
    }
    const Node& node = graph.node(value.producer);
    key +=
        fmt::format("{} {} output {} of", node.op.name(), node.op.attributes(), ancestor - node.outputs[0]);
    for (const ValueId input : node.inputs)
      key += input != no_value
                 ? fmt::format(" {}", std::ranges::lower_bound(ancestors, input) - ancestors.begin())
                 : " -";
    key += "\n";
  }
  std::weak_ptr<const Constant>& known = constants_[key];
  if (!known.expired()) return known.lock();

  const HostTensor elements = evaluate_(graph, id);
  made->bytes = elements.bytes();
  made->memory = memory_.allocate(std::max<int64_t>(made->bytes, 1));
  memory_.write(made->memory.get(), elements.data.get(), made->bytes);
  known = made;
  return made;
}

int64_t ResidentConstants::prune() {
  std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
  int64_t bytes = 0;
  for (const auto& [key, constant] : constants_) bytes += constant.lock()->bytes;
  return bytes;
}

}  // namespace infer_dist::engine
