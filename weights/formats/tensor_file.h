#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/ir/host_tensor.h"

// Files of named tensors, as a graph's inputs and outputs come in. The name's ending gives the format:
// .safetensors, or .h5 or .hdf5 for HDF5.

namespace infer_dist::weights {

using NamedTensors = std::map<std::string, HostTensor>;

// Throws an InputError for any other ending.
void require_tensor_file_name(const std::filesystem::path& path);

NamedTensors read_tensor_file(const std::filesystem::path& path);
// Replaces the file atomically.
void write_tensor_file(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace infer_dist::weights
