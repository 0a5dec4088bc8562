#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The hash behind seeds, result ids and the checksums in a job's files.

namespace infer_dist::frontend {

// XXH64. It must never change, or stored jobs would not resume and seeded results would differ.
uint64_t stable_hash(std::string_view bytes, uint64_t seed);

// The hash as 16 hexadecimal digits.
std::string hash_text(uint64_t hash);

}  // namespace infer_dist::frontend
