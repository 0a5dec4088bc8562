#pragma once

#include <filesystem>
#include <memory>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// Reads and verifies `model_file` (a model.h5), and checks that its shards exist. The shards' contents are
// verified later, as they are read.
std::unique_ptr<Checkpoint> open_hdf5_checkpoint(const std::filesystem::path& model_file);

}  // namespace infer_dist::weights
