#pragma once

#include "infer_dist/attention_spec.h"

namespace infer_dist {

struct KernelOptions {
  // For --reproducible: makes kernels batch-invariant. A row's sums then take the same order in any batch and
  // on any shard, at some cost in speed.
  bool fixed_order = false;
  AttentionBackend attention_backend = AttentionBackend::automatic;
  // Runs GEMMs as on a GPU that is not a Hopper, so that one GPU can test both paths.
  bool portable_linears = false;
};

}  // namespace infer_dist
