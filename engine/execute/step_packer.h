#pragma once

#include <vector>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"
#include "kernels/attention/plan.h"

namespace infer_dist {

// Lays a step and its attention plans out in one run of bytes, for one upload. Places depend on the
// bucket alone, so that captured kernels find them.
class StepPacker {
 public:
  // With a planner for each window that the rank has layers of.
  StepPacker(std::vector<AttentionPlanner> planners, const EngineLimits& limits);

  int64_t capacity(const Bucket& bucket) const;

  // Returns the bytes used. With `sample` unset, the sampling kernel will do nothing.
  int64_t pack(const Step& step, const Bucket& bucket, bool sample, std::byte* bytes);

  // LogitsProcessing is uploaded apart, and later.
  static int64_t logits_processing_capacity(const EngineLimits& limits);
  static int64_t pack(const LogitsProcessing& logits_processing, std::span<std::byte> bytes);

  // Does not read `bytes`. The view lasts until the next call.
  StepView view(const Bucket& bucket, std::byte* bytes);

 private:
  struct Offsets {
    int64_t sequences;
    int64_t token_ids;
    std::vector<int64_t> plans;
    int64_t new_pages;  // last, since its length varies most
  };
  Offsets offsets(const Bucket& bucket) const;

  std::vector<AttentionPlanner> planners_;
  int32_t page_size_;
  int32_t cache_groups_;
  int32_t max_reused_pages_;
  std::vector<std::byte*> plan_addresses_;
  std::vector<AttentionSequence> sequences_;  // kept between steps for its capacity
};

}  // namespace infer_dist
