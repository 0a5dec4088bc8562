#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "weights/checkpoint.h"

namespace infer_dist {

constexpr int64_t max_bytes_read_whole_for_identity = int64_t{512} << 20;

// Covers every byte of the model. `checksums` are those of all standard tiles, tensor by tensor.
std::string identity_from_checksums(const Checkpoint& checkpoint, std::span<const uint64_t> checksums);

// For a checkpoint that stores no checksums. A small one is read whole, and gets the identity that its
// conversion will have. A large one is sampled, which proves less, so its identity equals no conversion's.
std::string identity_by_reading(const Checkpoint& checkpoint);

}  // namespace infer_dist
