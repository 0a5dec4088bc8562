#pragma once

#include <optional>
#include <span>
#include <string>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// Names the checkpoint's tensors that are not among `used`, if there are any. They often mean that
// config.json describes another model than the one that was trained. Buffers and scales that need no loading
// are left out.
std::optional<std::string> describe_unused_tensors(const Checkpoint& checkpoint,
                                                   std::span<const TensorInfo> used);

}  // namespace infer_dist::weights
