#pragma once

#include <memory>
#include <vector>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// A checkpoint for --load-format dummy. It has normally distributed values with a deviation of 0.02, around 1
// for one-dimensional `*.weight` tensors (the scales of norms) and around 0 for the rest. A value depends on
// its tensor's name, its row and its column alone, so every layout of ranks sees the same model. The path and
// the documents are those of `model`.
std::unique_ptr<Checkpoint> make_random_weights(const Checkpoint& model,
                                                const std::vector<TensorInfo>& tensors);

}  // namespace infer_dist::weights
