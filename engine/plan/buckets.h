#pragma once

#include <vector>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"

namespace infer_dist {

// The padded sizes that steps are run at. Every step of single tokens, and every other short one, has a
// bucket that is worth capturing. Longer steps hide their launches behind their own work.
class BucketSet {
 public:
  explicit BucketSet(const EngineLimits& limits);

  // Between them, every count that `padded` can give.
  const std::vector<Bucket>& all() const { return all_; }
  const std::vector<Bucket>& replayed() const { return replayed_; }
  const Bucket& largest() const { return all_.back(); }

  struct Choice {
    Bucket bucket;
    int replay = -1;  // its index in `replayed`, if it is there
  };
  Choice padded(const Step& step) const;

  // For a backend that gains nothing from padding.
  static Bucket exact(const Step& step);

 private:
  std::vector<int32_t> ladder_;
  std::vector<Bucket> all_;
  std::vector<Bucket> replayed_;  // smallest first, those for single tokens before the others
};

}  // namespace infer_dist
