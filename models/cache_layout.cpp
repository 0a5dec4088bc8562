#include "models/cache_layout.h"

#include <map>

#include "core/base/error.h"
#include "models/decoder_spec.h"

namespace infer_dist {

CacheLayout lay_out_cache(const DecoderSpec& spec) {
  // Less one and unsigned, no window is the widest.
  const auto wider = [](int32_t a, int32_t b) {
    return static_cast<uint32_t>(a - 1) > static_cast<uint32_t>(b - 1);
  };
  std::map<int32_t, std::vector<size_t>, decltype(wider)> layers_by_window;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer)
    layers_by_window[spec.layers[layer].window].push_back(layer);

  int64_t best_depth = 0;
  int64_t least_room = INT64_MAX;
  for (int64_t depth = std::ssize(spec.layers); depth > 0; --depth) {
    int64_t groups = 0;
    for (const auto& [window, layers] : layers_by_window) groups += ceil_div(std::ssize(layers), depth);
    if (groups > most_cache_groups || groups * depth >= least_room) continue;
    best_depth = depth;
    least_room = groups * depth;
  }
  if (best_depth == 0)
    throw InputError("the model's layers have more than {} different windows", most_cache_groups);

  CacheLayout layout{.groups = std::vector<int32_t>(spec.layers.size())};
  for (const auto& [window, layers] : layers_by_window) {
    // In turn, so that a pipeline's stage has about as many layers of each group.
    const int64_t groups = ceil_div(std::ssize(layers), best_depth);
    for (int64_t index = 0; index < std::ssize(layers); ++index)
      layout.groups[layers[index]] = static_cast<int32_t>(std::ssize(layout.windows) + index % groups);
    layout.windows.insert(layout.windows.end(), groups, window);
  }
  return layout;
}

}  // namespace infer_dist
