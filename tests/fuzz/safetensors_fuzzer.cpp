// An input is an index, or else a file's size in 4 bytes and its beginning. The rest of the file is zeros.

#include <cstring>

#include "tests/fuzz/fuzz_target.h"
#include "tests/fuzz/memory_file.h"
#include "weights/formats/safetensors.h"

namespace infer_dist {
namespace {

void fuzz_safetensors(std::string_view input) {
  uint32_t size = 0;
  if (input.size() < sizeof size || input.starts_with("{\n")) {
    for (const auto& [name, tensors] : weights::read_safetensors_index(MemoryFile(input).path()))
      require_property(name.find('/') == std::string::npos && name != "..",
                       "a shard is in the index's folder");
    return;
  }
  std::memcpy(&size, input.data(), sizeof size);
  size %= 1 << 22;
  const MemoryFile file(input.substr(sizeof size));
  resize_file(file.path(), size);
  for (const auto& [name, entry] : weights::read_safetensors_header(file.path())) {
    require_property(0 < entry.bytes.begin && entry.bytes.begin <= entry.bytes.end && entry.bytes.end <= size,
                     "a tensor lies in its file");
    if (!entry.dtype) continue;
    double bytes = static_cast<double>(size_of(*entry.dtype));
    for (const int64_t extent : entry.shape) bytes *= static_cast<double>(extent);
    require_property(bytes == static_cast<double>(entry.bytes.size()), "a tensor's bytes fit its shape");
  }
}

}  // namespace

FuzzTarget safetensors_fuzz_target() {
  const char* folder = "tests/fixtures/models/llama_linear";
  std::vector<std::string> seeds = read_seeds(folder, ".index.json");
  for (const std::string& file : read_seeds(folder, ".safetensors")) {
    const auto size = static_cast<uint32_t>(file.size());
    uint64_t header_bytes = 0;
    std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
    seeds.push_back(std::string(reinterpret_cast<const char*>(&size), sizeof size) +
                    file.substr(0, sizeof header_bytes + header_bytes));
  }
  return {seeds, fuzz_safetensors};
}

}  // namespace infer_dist
