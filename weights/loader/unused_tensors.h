#pragma once

#include <optional>
#include <span>
#include <string>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// Returns a warning that names the checkpoint's tensors that are not among `used`, or nothing if there are
// none. Such tensors often mean that config.json describes another model than the one that was trained.
// Buffers and scales that need no loading are not reported.
std::optional<std::string> describe_unused_tensors(const Checkpoint& checkpoint,
                                                   std::span<const TensorInfo> used);

}  // namespace infer_dist::weights
