#pragma once

#include <optional>

#include "core/ops/attention.h"
#include "tests/kernels/rig.h"

namespace infer_dist::kernels {

// A sequence's part in a step. Sequences are numbered in the order of the rig's `lengths`.
struct Piece {
  int32_t sequence = 0;
  int32_t start = 0;
  int32_t tokens = 1;
  int32_t overestimate = 0;  // of `start`, by the planner
};

struct AttentionSetup {
  AttentionShape shape;
  std::vector<int32_t> lengths;  // that the sequences reach
  std::vector<Bucket> buckets;
  float score_deviation = 3;  // sharp enough for one lost key to show
  float score_offset = 0;
  float value_mean = 0;
  bool beyond_32_bits = false;
  float soft_cap = 0;
  Matrix slopes;  // ALiBi's, if it has a row
};

// Made-up sequences on shuffled pages. In each step, the cache holds NaN and the page table points far
// outside it, wherever a sequence of the step does not reach. A bucket is captured once and then replayed.
class AttentionRig {
 public:
  AttentionRig(Rig& rig, Random& random, AttentionSetup setup);

  // Gives the rows of the whole bucket.
  Matrix run(const std::vector<Piece>& pieces, const Bucket& bucket);
  // Says where such an output departs from the reference, or has a padding row written.
  std::string errors(const Matrix& output, const std::vector<Piece>& pieces) const;
  std::string check(const std::vector<Piece>& pieces, const Bucket& bucket) {
    return errors(run(pieces, bucket), pieces);
  }

  // The most parts that the last step cut a tile into.
  int32_t most_splits() const { return most_splits_; }

 private:
  struct History {
    Matrix k;  // a row for each position
    Matrix v;
    std::vector<int32_t> pages;  // among those in use
    int32_t slot = 0;
  };

  Matrix queries(const Piece& piece) const;
  void write_state(const std::vector<Piece>& pieces);
  HostStep plan(const std::vector<Piece>& pieces, const Bucket& bucket);

  Rig& rig_;
  AttentionSetup setup_;
  op::Attention attention_;
  std::vector<History> histories_;
  Matrix query_pool_;  // the query of a sequence and position is a fixed row of it
  Operand wide_q_;     // q is a view of its first columns
  CachePair caches_;
  Operand table_;
  Operand lengths_;
  std::optional<BoundOp> bound_;
  std::vector<std::function<void()>> replays_;  // by bucket
  int32_t most_splits_ = 0;
};

// Holds the pieces and `padding` more sequences of one token.
Bucket bucket_for(const std::vector<Piece>& pieces, int32_t padding);

}  // namespace infer_dist::kernels
