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

namespace infer_dist {

constexpr std::string_view safetensors_file_name = "model.safetensors";
constexpr std::string_view safetensors_index_name = "model.safetensors.index.json";

struct SafetensorsEntry {
  std::string type;            // as the file spells it: "BF16"
  std::optional<DType> dtype;  // none for a type that we lack
  std::vector<int64_t> shape;
  Range bytes;  // in the file
};

// The tensors of one file by name, checked against each other and against the file's size.
std::map<std::string, SafetensorsEntry> read_safetensors_header(const std::filesystem::path& path);

// The tensors that an index places in each file. The files' names are plain: none leads out of the folder.
std::map<std::string, std::vector<std::string>> read_safetensors_index(const std::filesystem::path& path);

// Whether a name from outside is one short, printable path component, other than "." and "..".
bool is_plain_file_name(std::string_view name);

}  // namespace infer_dist
