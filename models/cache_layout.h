#pragma once

#include <cstdint>
#include <vector>

namespace infer_dist {

struct DecoderSpec;

// Each costs a step a kernel, and a sequence a page table.
constexpr int32_t most_cache_groups = 8;

// Deals the layers to cache groups. A group's layers have one window, and no group has more layers than a
// page has room for. So any group can use any page, and what a window gives back serves all.
struct CacheLayout {
  std::vector<int32_t> windows;  // by group: none (0) first, and then the wider before the narrower
  std::vector<int32_t> groups;   // by layer
};

// With the least room unused, and then the fewest groups.
CacheLayout lay_out_cache(const DecoderSpec& spec);

}  // namespace infer_dist
