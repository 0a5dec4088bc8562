#include "models/cache_layout.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/error.h"
#include "models/model_spec.h"

namespace infer_dist::models {
namespace {

struct WidestWindowFirst {
  // 0 means no window. Subtracting 1 as unsigned makes it the widest.
  bool operator()(int32_t a, int32_t b) const {
    return static_cast<uint32_t>(a - 1) > static_cast<uint32_t>(b - 1);
  }
};

using LayersByWindow = std::map<int32_t, std::vector<size_t>, WidestWindowFirst>;

// Lists the layers by window, leaving out those that read another layer's cache. In each list, layers with
// equal cache tensors are adjacent, so that assigning them round-robin spreads each kind of tensor evenly
// over the groups.
LayersByWindow sort_by_window(const ModelSpec& spec) {
  LayersByWindow by_window;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    const LayerState& state = spec.layers[layer].state;
    if (!state.truncatable)
      throw Error("the paged cache cannot keep layer {}'s state, which is not truncatable", layer);
    if (!state.source_layer) by_window[state.window].push_back(layer);
  }
  for (auto& [window, layers] : by_window)
    std::ranges::stable_sort(layers, {}, [&](size_t layer) { return spec.layers[layer].state.tensors; });
  return by_window;
}

// Makes a layout with at most `depth` layers in each cache group. Layers are assigned round-robin, so that
// every pipeline stage has about equally many layers of each group.
CacheLayout assign_layers_to_groups(const ModelSpec& spec, const LayersByWindow& by_window, int64_t depth) {
  CacheLayout layout{.groups = std::vector<int32_t>(spec.layers.size())};
  for (const auto& [window, layers] : by_window) {
    const int64_t groups = ceil_div(std::ssize(layers), depth);
    for (int64_t index = 0; index < std::ssize(layers); ++index)
      layout.groups[layers[index]] = static_cast<int32_t>(std::ssize(layout.windows) + index % groups);
    layout.windows.insert(layout.windows.end(), groups, window);
  }
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (const auto source = spec.layers[layer].state.source_layer)
      layout.groups[layer] = layout.groups.at(*source);
  }
  return layout;
}

// The cache elements that one token occupies, including unused room. The token needs a place in one page for
// each cache group. Groups can share only tensors of the same kind (equal StateTensors), so every page has as
// many tensors of each kind as the group that needs the most.
int64_t cache_elements_per_token(const ModelSpec& spec, const CacheLayout& layout) {
  std::map<StateTensor, std::vector<int64_t>> counts;  // for each kind of tensor, how many each group has
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    const LayerState& state = spec.layers[layer].state;
    if (state.source_layer) continue;
    for (const StateTensor& tensor : state.tensors)
      ++counts.try_emplace(tensor, layout.windows.size()).first->second[layout.groups[layer]];
  }
  int64_t page_width = 0;
  for (const auto& [tensor, by_group] : counts) page_width += tensor.width * std::ranges::max(by_group);
  return page_width * std::ssize(layout.windows);
}

}  // namespace

CacheLayout lay_out_cache(const ModelSpec& spec) {
  const LayersByWindow by_window = sort_by_window(spec);
  if (by_window.size() > most_cache_groups)
    throw InputError("the model's layers have more than {} different windows", most_cache_groups);

  CacheLayout best;
  int64_t least_room = INT64_MAX;
  int64_t tried_groups = 0;
  for (int64_t depth = std::ssize(spec.layers); depth > 0; --depth) {
    int64_t groups = 0;
    for (const auto& [window, layers] : by_window) groups += ceil_div(std::ssize(layers), depth);
    if (groups > most_cache_groups) break;
    if (groups == std::exchange(tried_groups, groups)) continue;  // the same layout again
    CacheLayout layout = assign_layers_to_groups(spec, by_window, depth);
    const int64_t room = cache_elements_per_token(spec, layout);
    if (room >= least_room) continue;
    best = std::move(layout);
    least_room = room;
  }
  return best;
}

}  // namespace infer_dist::models
