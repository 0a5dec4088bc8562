#include "runtime/placement/layout_choice.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/error.h"

namespace infer_dist::runtime {
namespace {

// The largest tensor group size that divides every node's number of ranks.
int32_t common_node_size(std::span<const std::string> hosts) {
  std::map<std::string_view, int32_t> sizes;
  for (const std::string& host : hosts) ++sizes[host];
  int32_t common = 0;
  for (const auto& [host, size] : sizes) common = std::gcd(common, size);
  return common;
}

engine::LayoutMemory size_in_job(const dist::Layout& layout, const JobMemory& memory) {
  return engine::size_layout(memory.model.spec, &memory.model.weights(), memory.settings, layout,
                             memory.target, memory.budget, memory.model.draft_model());
}

}  // namespace

dist::Layout layout_of_job(const engine::LayoutFlags& flags, std::span<const std::string> hosts,
                           const JobMemory& memory) {
  const auto ranks = static_cast<int32_t>(hosts.size());
  const models::ModelSpec& spec = memory.model.spec;
  const int32_t context = memory.settings.context_length.value_or(spec.max_positions);
  return engine::choose_layout(flags, ranks, common_node_size(hosts), [&](const dist::Layout& layout) {
    if (std::ranges::count(engine::layouts_of(spec, ranks), layout) == 0) return false;
    const engine::LayoutMemory sized = size_in_job(layout, memory);
    if (sized.cache_tokens == 0) return false;
    return memory.settings.pages ||
           (sized.context_length >= context &&
            sized.cache_bytes / sized.cache_tokens * context <= memory.largest_cache);
  });
}

std::string advise_layout(std::span<const std::string> hosts, const JobMemory& memory) {
  constexpr int32_t most_ranks = 1024;
  constexpr int32_t usual_node_size = 8;
  const auto own_ranks = static_cast<int32_t>(hosts.size());
  const int32_t widest = std::max(common_node_size(hosts), usual_node_size);
  for (int32_t ranks = own_ranks; ranks <= std::max(most_ranks, own_ranks); ranks *= 2) {
    for (const dist::Layout& layout : engine::layouts_of(memory.model.spec, ranks)) {
      // Adding replicas frees no memory, so such a layout on more ranks cannot help.
      if (layout.tensor > widest || (ranks > own_ranks && layout.replicas > 1)) continue;
      if (size_in_job(layout, memory).cache_tokens == 0) continue;
      if (ranks == own_ranks)
        return fmt::format(" On these ranks it would fit with {}.", engine::flags_of(layout));
      return fmt::format(" On {} ranks with this much memory each, it would fit with {}.", ranks,
                         engine::flags_of(layout));
    }
  }
  return "";
}

}  // namespace infer_dist::runtime
