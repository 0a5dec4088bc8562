#pragma once

#include <vector>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"

namespace infer_dist::engine {

// The sizes to which steps are padded, so that kernels can be tuned and CUDA graphs captured for a few of
// them. Every decode-only step and every short mixed step has a captured bucket. Longer steps run eagerly,
// since their kernels take longer than their launches.
class BucketSet {
 public:
  explicit BucketSet(const EngineLimits& limits);

  // The buckets for which kernels are bound. Every token count and row count that `padded` can return appears
  // in one of them, though not in every combination.
  const std::vector<Bucket>& all() const { return all_; }
  // The buckets that are captured as CUDA graphs.
  const std::vector<Bucket>& replayed() const { return replayed_; }
  const Bucket& largest() const { return all_.back(); }

  struct Choice {
    Bucket bucket;
    int replay = -1;  // the bucket's index in `replayed`, or -1 if the step runs eagerly
  };
  // The smallest bucket that holds the step, preferring a captured one.
  Choice padded(const Step& step) const;

  // The step's own sizes, for a backend that gains nothing from padding.
  static Bucket exact(const Step& step);

 private:
  std::vector<int32_t> ladder_;  // the padded counts, ascending
  std::vector<Bucket> all_;
  std::vector<Bucket> replayed_;  // the decode-only ones and then the mixed ones, each ascending
};

}  // namespace infer_dist::engine
