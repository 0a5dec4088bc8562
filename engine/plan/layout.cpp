#include "engine/plan/layout.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"

namespace infer_dist {
namespace {

Layout default_layout(int32_t ranks, int32_t ranks_on_node, const std::function<bool(const Layout&)>& fits) {
  const int32_t nodes = ranks % ranks_on_node == 0 ? ranks / ranks_on_node : 1;
  for (int32_t stages = 1; nodes > 1 && stages <= nodes; ++stages) {
    const Layout layout{ranks_on_node, stages, nodes / stages};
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

// The head's weights, in layers.
double head_in_layers(const DecoderSpec& spec) {
  const double attention = 2.0 * (spec.query_heads + spec.kv_heads) * spec.head_size;
  const LayerSpec& layer = spec.layers.back();
  const double mlp = layer.has_experts ? 3.0 * spec.mixture.experts * spec.mixture.width
                                       : (layer.gate ? 3.0 : 2.0) * spec.mlp_width;
  return spec.vocabulary / (attention + mlp);
}

}  // namespace

std::string flags_of(const Layout& layout) {
  return fmt::format("-tp {} -pp {} -dp {}", layout.tensor, layout.stages, layout.replicas);
}

Layout choose_layout(const LayoutFlags& flags, int32_t ranks, int32_t ranks_on_node,
                     const std::function<bool(const Layout&)>& fits) {
  if (!flags.tensor && !flags.stages && !flags.replicas) return default_layout(ranks, ranks_on_node, fits);
  Layout layout{flags.tensor.value_or(1), flags.stages.value_or(1), flags.replicas.value_or(1)};
  const double product = 1.0 * layout.tensor * layout.stages * layout.replicas;  // it may exceed any integer
  if (product > ranks || ranks % layout.ranks() != 0) refuse_product(flags, product, ranks);
  const int32_t left = ranks / layout.ranks();
  if (left > 1 && flags.tensor && flags.replicas) refuse_product(flags, product, ranks);
  (flags.tensor ? layout.replicas : layout.tensor) *= left;
  return layout;
}

std::vector<Layout> layouts_of(const DecoderSpec& spec, int32_t ranks) {
  std::vector<Layout> layouts;
  for (int32_t replica = 1; replica <= ranks; ++replica) {
    if (ranks % replica != 0) continue;
    for (int32_t stages = 1; stages <= std::min<int64_t>(replica, std::ssize(spec.layers)); ++stages) {
      if (replica % stages == 0 && replica / stages <= spec.query_heads)
        layouts.push_back({replica / stages, stages, ranks / replica});
    }
  }
  return layouts;
}

Range layers_of(const DecoderSpec& spec, Stage stage) {
  const int64_t layers = std::ssize(spec.layers);
  if (stage.count > layers) {
    throw InputError("the model has {0} layers, too few for {1} pipeline stages; run at most {0}", layers,
                     stage.count);
  }
  const double head = head_in_layers(spec);
  const int64_t wanted = std::lround((static_cast<double>(layers) + head) / stage.count - head);
  const int64_t before_last = layers - std::clamp<int64_t>(wanted, 1, layers - (stage.count - 1));
  if (stage.index + 1 == stage.count) return {before_last, layers};
  return even_part(before_last, stage.count - 1, stage.index);
}

}  // namespace infer_dist
