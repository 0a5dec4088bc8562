#pragma once

#include <cstdint>
#include <vector>

namespace infer_dist::models {

struct ModelSpec;

// Each cache group costs a kernel launch in every step, and a page table for every sequence.
constexpr int32_t most_cache_groups = 8;

// The assignment of layers to *cache groups*. A group's layers have the same sliding window and share one
// page table. A page has room for the state of any one group, so all groups draw on one pool, and the pages
// that a sliding window frees serve them all.
struct CacheLayout {
  std::vector<int32_t> windows;  // by group: full attention (0) first, then from the widest to the narrowest
  std::vector<int32_t> groups;   // the group of each layer
};

// Chooses the layout that leaves the least of each page unused, and among those the one with the fewest
// groups.
CacheLayout lay_out_cache(const ModelSpec& spec);

}  // namespace infer_dist::models
