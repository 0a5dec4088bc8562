#pragma once

#include <filesystem>
#include <memory>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// Opens a Hugging Face folder through its model.safetensors or, if it has none, its
// model.safetensors.index.json.
std::unique_ptr<Checkpoint> open_safetensors_checkpoint(const std::filesystem::path& folder);

}  // namespace infer_dist::weights
