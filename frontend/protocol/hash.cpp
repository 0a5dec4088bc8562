#include "frontend/protocol/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace infer_dist::frontend {

uint64_t stable_hash(std::string_view bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

std::string hash_text(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace infer_dist::frontend
