#include "engine/plan/layout.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"

namespace infer_dist::engine {
namespace {

// One tensor group on each node, and as few pipeline stages as fit. Failing that, all ranks are one tensor
// group.
dist::Layout default_layout(int32_t ranks, int32_t ranks_on_node,
                            const std::function<bool(const dist::Layout&)>& fits) {
  const int32_t nodes = ranks % ranks_on_node == 0 ? ranks / ranks_on_node : 1;
  for (int32_t stages = 1; nodes > 1 && stages <= nodes; ++stages) {
    const dist::Layout layout{ranks_on_node, stages, nodes / stages};
    if (nodes % stages == 0 && fits(layout)) return layout;
  }
  return {.tensor = ranks};
}

[[noreturn]] void refuse_product(const LayoutFlags& flags, double product, int32_t ranks) {
  std::string given;
  for (const auto& [kind, size] :
       {std::pair("tensor", flags.tensor), {"pipeline", flags.stages}, {"data", flags.replicas}}) {
    if (size) given += fmt::format("{}--{}-parallel-size is {}", given.empty() ? "" : " and ", kind, *size);
  }
  throw InputError("{}, but the job has {} rank{}; start it with mpirun -np {:.0f}", given, ranks,
                   ranks == 1 ? "" : "s", product);
}

}  // namespace

std::string flags_of(const dist::Layout& layout) {
  return fmt::format("-tp {} -pp {} -dp {}", layout.tensor, layout.stages, layout.replicas);
}

dist::Layout choose_layout(const LayoutFlags& flags, int32_t ranks, int32_t ranks_on_node,
                           const std::function<bool(const dist::Layout&)>& fits) {
  if (!flags.tensor && !flags.stages && !flags.replicas) return default_layout(ranks, ranks_on_node, fits);
  dist::Layout layout{flags.tensor.value_or(1), flags.stages.value_or(1), flags.replicas.value_or(1)};
  // In floating point, since three sizes from the command line can overflow any integer.
  const double product = 1.0 * layout.tensor * layout.stages * layout.replicas;
  if (product > ranks || ranks % layout.ranks() != 0) refuse_product(flags, product, ranks);
  const int32_t left = ranks / layout.ranks();
  if (left > 1 && flags.tensor && flags.replicas) refuse_product(flags, product, ranks);
  (flags.tensor ? layout.replicas : layout.tensor) *= left;
  return layout;
}

std::vector<dist::Layout> layouts_of(const models::ModelSpec& spec, int32_t ranks) {
  std::vector<dist::Layout> layouts;
  for (int32_t replica = 1; replica <= ranks; ++replica) {
    if (ranks % replica != 0) continue;
    for (int32_t stages = 1; stages <= std::min<int64_t>(replica, std::ssize(spec.layers)); ++stages) {
      if (replica % stages == 0 && replica / stages <= spec.most_tensor_ranks())
        layouts.push_back({replica / stages, stages, ranks / replica});
    }
  }
  return layouts;
}

Range layers_of(std::span<const int64_t> layer_costs, dist::Stage stage) {
  const int64_t layers = std::ssize(layer_costs);
  if (stage.count > layers) {
    throw InputError("the model has {0} layers, too few for {1} pipeline stages; run at most {0}", layers,
                     stage.count);
  }
  // Stages are filled from the last one, whose LM head alone may exceed an even share. Each takes the layers
  // that bring it nearest to an even share of what is left.
  Range own{layers, layers};
  int64_t left = std::reduce(layer_costs.begin(), layer_costs.end());
  for (int32_t index = stage.count - 1; index >= stage.index; --index) {
    const int64_t share = left / (index + 1);
    own = {own.begin - 1, own.begin};
    int64_t cost = layer_costs[own.begin];
    while (own.begin > index && cost + layer_costs[own.begin - 1] / 2 <= share)
      cost += layer_costs[--own.begin];
    left -= cost;
  }
  return own;
}

}  // namespace infer_dist::engine
