#pragma once

#include <span>

#include "dist/host_group.h"
#include "engine/plan/layout.h"

namespace infer_dist {

// The ranks in the order of their places: replica by replica, and in each stage by stage. Rank 0 is first.
// As many tensor groups as can lie on one host, however the launcher has dealt the ranks to `hosts`.
std::vector<int> order_ranks(std::span<const std::string> hosts, int32_t tensor_size);

// A rank's groups in a layout.
struct Mesh {
  // On all ranks together. `hosts` has each rank's.
  Mesh(HostGroup& world, const Layout& layout, std::span<const std::string> hosts);

  Stage stage() const { return {pipeline->rank(), pipeline->size()}; }

  std::unique_ptr<HostGroup> tensor;
  std::unique_ptr<HostGroup> pipeline;  // the same tensor rank of each stage
  std::unique_ptr<HostGroup> replica;   // stage by stage
  std::unique_ptr<HostGroup> peers;     // the same rank of each replica
};

}  // namespace infer_dist
