#pragma once

#include <filesystem>
#include <memory>

#include "weights/formats/checkpoint.h"

namespace infer_dist {

// A Hugging Face folder with model.safetensors or, failing that, model.safetensors.index.json.
std::unique_ptr<Checkpoint> open_safetensors_checkpoint(const std::filesystem::path& folder);

}  // namespace infer_dist
