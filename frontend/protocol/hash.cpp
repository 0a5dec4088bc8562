#include "frontend/protocol/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace infer_dist::frontend {

uint64_t stable_hash(std::string_view bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

uint64_t hash_contents(const File& file) {
  constexpr int64_t block_bytes = 1 << 20;
  uint64_t hash = 0;
  std::string block;
  for (int64_t offset = 0, size = file.size(); offset < size; offset += block_bytes) {
    block.resize(std::min(block_bytes, size - offset));
    file.read_at(offset, block.data(), std::ssize(block));
    hash = stable_hash(block, hash);
  }
  return hash;
}

std::string hash_text(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace infer_dist::frontend
