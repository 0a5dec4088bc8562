#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// Computes Checkpoint::identity from the documents, the tensors' names, types and shapes, and `checksums`:
// those of all standard tiles, tensor by tensor.
std::string identity_from_checksums(const Checkpoint& checkpoint, std::span<const uint64_t> checksums);

// Computes the identity of a checkpoint that stores no checksums, by reading all of it on several threads.
// Converting it to HDF5 gives the same identity.
std::string identity_by_reading(const Checkpoint& checkpoint);

// The identity that job records of version 2 hold for a Hugging Face folder. For a model of over 512 MiB, it
// covers only samples of each tensor.
std::string folder_identity_in_record_v2(const Checkpoint& checkpoint);

}  // namespace infer_dist::weights
