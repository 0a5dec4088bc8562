#pragma once

#include "core/program/target.h"

namespace infer_dist {

// A device that takes every op and forms no fusion groups. Each node needs so many bytes of workspace for
// each column of its first input.
class TestTarget final : public Target {
 public:
  explicit TestTarget(int64_t workspace_per_column = 0) : workspace_per_column_(workspace_per_column) {}

  std::span<const Fusion> fusions() const override { return all_fusions(); }
  std::vector<Range> fusion_groups(const Graph&, std::span<const NodeId>) const override { return {}; }
  int64_t workspace_bytes(const Op&, const std::vector<TensorType>& inputs) const override {
    return workspace_per_column_ > 0 ? inputs.at(0).columns() * workspace_per_column_ : 0;
  }

 private:
  int64_t workspace_per_column_;
};

}  // namespace infer_dist
