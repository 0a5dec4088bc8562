#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/file.h"

// The hash behind seeds, result ids and the checksums in a job's files.

namespace infer_dist::frontend {

// XXH64. It must never change, or stored jobs would not resume and seeded results would differ.
uint64_t stable_hash(std::string_view bytes, uint64_t seed);

// Hashes all of a file's bytes, in bounded memory.
uint64_t hash_contents(const File& file);

// The hash as 16 hexadecimal digits.
std::string hash_text(uint64_t hash);

}  // namespace infer_dist::frontend
