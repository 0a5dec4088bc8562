#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "weights/formats/checkpoint.h"

namespace infer_dist {

// Covers every byte of the model. `checksums` are those of all standard tiles, tensor by tensor.
std::string identity_from_checksums(const Checkpoint& checkpoint, std::span<const uint64_t> checksums);

// The same for a checkpoint that stores no checksums, which is read whole on several threads. Its conversion
// to HDF5 has the same identity.
std::string identity_by_reading(const Checkpoint& checkpoint);

// What job records of version 2 hold for a Hugging Face folder. Of one over 512 MiB, it covers only samples.
std::string folder_identity_in_record_v2(const Checkpoint& checkpoint);

}  // namespace infer_dist
