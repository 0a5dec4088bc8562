#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer_dist {

// XXH64. Seeds, result ids and job records derive from it, so it must never change.
uint64_t stable_hash(std::string_view bytes, uint64_t seed);

// Sixteen digits.
std::string hash_text(uint64_t hash);

}  // namespace infer_dist
