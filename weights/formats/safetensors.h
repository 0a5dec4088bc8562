#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"

namespace infer_dist::weights {

constexpr std::string_view safetensors_file_name = "model.safetensors";
constexpr std::string_view safetensors_index_name = "model.safetensors.index.json";

struct SafetensorsEntry {
  std::string type;            // as the file spells it, such as "BF16"
  std::optional<DType> dtype;  // unset for a type that DType lacks
  std::vector<int64_t> shape;
  Range bytes;  // offsets from the start of the file
};

// Returns a file's tensors by name. Checks that they do not overlap, and that they fill the file exactly.
std::map<std::string, SafetensorsEntry> read_safetensors_header(const std::filesystem::path& path);

// Reads a model.safetensors.index.json, and returns the tensor names for each file. All file names pass
// `is_plain_file_name`, so none leads out of the folder.
std::map<std::string, std::vector<std::string>> read_safetensors_index(const std::filesystem::path& path);

// Whether an untrusted name is a single short, printable path component other than "." and "..".
bool is_plain_file_name(std::string_view name);

}  // namespace infer_dist::weights
