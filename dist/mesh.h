#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dist/host_group.h"

namespace infer_dist::dist {

// How a job's ranks share the work: the degrees of tensor, pipeline and data parallelism.
struct Layout {
  int32_t tensor = 1;    // tensor-parallel ranks, over which each layer is sharded
  int32_t stages = 1;    // runs of consecutive layers, which a step passes through in turn
  int32_t replicas = 1;  // copies of the model, each serving its own requests

  int32_t ranks() const { return tensor * stages * replicas; }
  bool operator==(const Layout&) const = default;
};

// A rank's place in its pipeline.
struct Stage {
  int32_t index = 0;
  int32_t count = 1;
};

// Orders the world's ranks for the mesh: replica by replica, and within each, stage by stage. `hosts` has
// each rank's host. Tensor groups carry the most traffic, so as many as possible are kept on one host,
// however the launcher has placed the ranks. Rank 0 stays first.
std::vector<int> order_ranks(std::span<const std::string> hosts, int32_t tensor_size);

// The device mesh as one rank sees it: the groups that it belongs to in a layout.
struct Mesh {
  // All ranks of `world` must call this. `hosts` has each rank's host.
  Mesh(HostGroup& world, const Layout& layout, std::span<const std::string> hosts);

  Stage stage() const { return {pipeline->rank(), pipeline->size()}; }

  std::unique_ptr<HostGroup> tensor;  // the ranks that share this stage's layers
  // The pipeline-parallel group: from each stage of this replica, the rank with the same tensor-parallel
  // index.
  std::unique_ptr<HostGroup> pipeline;
  std::unique_ptr<HostGroup> replica;  // all ranks of the replica, stage by stage
  // The data-parallel group: from each replica, the rank with the same stage and tensor-parallel index.
  std::unique_ptr<HostGroup> peers;
};

}  // namespace infer_dist::dist
