#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"
#include "kernels/attention/plan.h"

namespace infer_dist::engine {

// The planner for one attention shape, and the name of the graph input that receives its attention plan.
struct NamedPlanner {
  std::string input;
  kernels::AttentionPlanner planner;
};

// Lays out a graph's inputs for one step in one buffer, so that they take one upload. Their offsets depend
// only on the bucket, so a captured graph finds them in every step.
class StepPacker {
 public:
  StepPacker(std::vector<NamedPlanner> planners, const EngineLimits& limits);

  // The most bytes that a step of this bucket can take.
  int64_t capacity(const Bucket& bucket) const;

  // Plans attention, writes the step, and returns the bytes used. The buffer begins with the StepCounts. If
  // `sample` is false, their `sampled_rows` is 0, so the sampling kernels do nothing.
  int64_t pack(const Step& step, const Bucket& bucket, bool sample, std::byte* bytes);

  // The offset in that buffer of each input, by its name.
  std::map<std::string, int64_t> input_offsets(const Bucket& bucket) const;

  // The input for logits processing has a buffer of its own, because it may be uploaded later than the step.
  static int64_t logits_processing_capacity(const EngineLimits& limits);
  static int64_t pack(const LogitsProcessing& logits_processing, std::span<std::byte> bytes);

 private:
  struct Offsets {
    int64_t sequences;
    int64_t token_ids;
    std::vector<int64_t> plans;
    int64_t new_pages;  // last, since its length varies most
  };
  Offsets offsets(const Bucket& bucket) const;

  std::vector<NamedPlanner> planners_;
  int32_t page_size_;
  int32_t cache_groups_;
  int32_t max_reused_pages_;
  std::vector<AttentionSequence> sequences_;  // a member only to reuse its memory
};

}  // namespace infer_dist::engine
